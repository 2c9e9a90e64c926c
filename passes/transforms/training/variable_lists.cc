#include "passes/transforms/training/variable_lists.h"

#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/graph_def/meta_graph.h"
#include "passes/ir/tensor_name.h"
#include "passes/transforms/training/node_maker.h"

namespace graphfold {
namespace {

using Saver = VariableLists::Saver;

constexpr char kVariablesKey[] = "variables";
constexpr char kSaversKey[] = "savers";
// SaveV2 takes a path, keys and slices, and then the tensors.
constexpr int kFirstSavedSlot = 3;

template <typename Record>
std::vector<Record> RecordsIn(const tf::MetaGraphDef& meta, const char* key) {
  std::vector<Record> records;
  const auto collection = meta.collection_def().find(key);
  if (collection == meta.collection_def().end()) return records;
  for (const std::string& bytes : collection->second.bytes_list().value()) {
    if (Record record; record.ParseFromString(bytes)) records.push_back(std::move(record));
  }
  return records;
}

const Node* Named(const Graph& graph, absl::string_view name) {
  return graph.Find(ParseTensorName(name).node);
}

// The NoOps that wait for the initializer of every variable.
NodeList GlobalInitializers(const Graph& graph, const std::vector<tf::VariableDef>& variables) {
  absl::flat_hash_set<const Node*> assignments;
  for (const tf::VariableDef& variable : variables) {
    assignments.insert(Named(graph, variable.initializer_name()));
  }
  NodeList groups = graph.Nodes();
  std::erase_if(groups, [&](const Node* group) {
    if (group->op() != Op::kNoOp || assignments.empty()) return true;
    // With several devices, it waits for one NoOp on each.
    NodeList members = NodesOf(group->controls());
    for (const Link& shard : group->controls()) {
      if (shard.node->op() != Op::kNoOp) continue;
      for (const Link& member : shard.node->controls()) members.push_back(member.node);
    }
    const auto is_assignment = [&](const Node* node) { return assignments.contains(node); };
    return std::ranges::count_if(members, is_assignment) < std::ssize(assignments);
  });
  return groups;
}

NodeList NeededBy(const Graph& graph, const Node& root, Op op) {
  const std::vector<bool> needed = Ancestry(graph, {&root});
  NodeList nodes = graph.Nodes();
  std::erase_if(nodes, [&](const Node* node) { return !needed[node->id()] || node->op() != op; });
  return nodes;
}

// The strings of a Const that spells out `count` of them.
std::optional<std::vector<std::string>> StringsOf(Value value, int count) {
  if (value.node->value() == nullptr) return std::nullopt;
  tf::AttrValue attr;
  value.node->attr("value")->ToProto(&attr);
  const auto& strings = attr.tensor().string_val();
  if (strings.size() != count) return std::nullopt;
  return std::vector<std::string>(strings.begin(), strings.end());
}

std::optional<Saver> FindSaver(const Graph& graph, const tf::SaverDef& def) {
  const Node* save_all = Named(graph, def.save_tensor_name());
  const Node* restore_all = Named(graph, def.restore_op_name());
  if (save_all == nullptr || restore_all == nullptr) return std::nullopt;
  const NodeList saves = NeededBy(graph, *save_all, Op::kSaveV2);
  const NodeList restores = NeededBy(graph, *restore_all, Op::kRestoreV2);
  if (saves.empty() || restores.empty()) return std::nullopt;
  Saver saver{saves.front(), restores.front(), restore_all};
  const int count = saver.save->input_count() - kFirstSavedSlot;
  if (!StringsOf(saver.save->input(1), count) || !StringsOf(saver.save->input(2), count)) {
    return std::nullopt;
  }
  for (const Node* shard : saves) saver.tensor_count += shard->input_count() - kFirstSavedSlot;
  return saver;
}

absl::StatusOr<Value> AddStrings(const NodeMaker& make, absl::string_view name,
                                 const std::vector<std::string>& strings) {
  tf::TensorProto proto;
  proto.set_dtype(tf::DT_STRING);
  proto.mutable_tensor_shape()->add_dim()->set_size(std::ssize(strings));
  proto.mutable_string_val()->Assign(strings.begin(), strings.end());
  GF_ASSIGN_OR_RETURN(StoredTensor tensor,
                      StoredTensor::FromWire(SharedBytes(proto.SerializeAsString())));
  return make.Add(name, Constant(std::move(tensor))).output();
}

// Each variable is saved whole, under its name.
struct Entries {
  void Add(absl::Span<const NewVariable> variables) {
    for (const NewVariable& variable : variables) {
      keys.emplace_back(variable.handle->name());
      slices.emplace_back();
      dtypes.push_back(DType::kFloat);
    }
  }

  std::vector<std::string> keys;
  std::vector<std::string> slices;
  std::vector<DType> dtypes;
};

absl::Status ExtendSave(const Node& save, absl::Span<const NewVariable> variables,
                        Rewriter& rewriter) {
  const int count = save.input_count() - kFirstSavedSlot;
  const absl::Span<const DType> dtypes = save.attr("dtypes")->AsTypes();
  Entries entries{StringsOf(save.input(1), count).value_or(std::vector<std::string>()),
                  StringsOf(save.input(2), count).value_or(std::vector<std::string>()),
                  {dtypes.begin(), dtypes.end()}};
  entries.Add(variables);
  const NodeMaker make(rewriter, save.name(), save.device(), DType::kFloat);
  GF_ASSIGN_OR_RETURN(const Value keys, AddStrings(make, "keys", entries.keys));
  GF_ASSIGN_OR_RETURN(const Value slices, AddStrings(make, "slices", entries.slices));
  const NodeList old_lists = {save.input(1).node, save.input(2).node};
  rewriter.SetInput(save, 1, keys);
  rewriter.SetInput(save, 2, slices);
  rewriter.SetAttr(save, "dtypes", AttrValue::Types(entries.dtypes));
  for (const NewVariable& variable : variables) rewriter.AppendInput(save, variable.read->output());
  for (const Node* list : old_lists) {
    if (!list->erased() && !list->pinned() && list->uses().empty()) rewriter.Erase(*list);
  }
  return absl::OkStatus();
}

absl::Status ExtendRestore(const Saver& saver, absl::Span<const NewVariable> variables,
                           Rewriter& rewriter) {
  Entries entries;
  entries.Add(variables);
  const NodeMaker make(rewriter, InScope(ScopeOf(saver.restore_all->name()), "ranges"),
                       saver.restore->device(), DType::kFloat);
  GF_ASSIGN_OR_RETURN(const Value keys, AddStrings(make, "keys", entries.keys));
  GF_ASSIGN_OR_RETURN(const Value slices, AddStrings(make, "slices", entries.slices));
  const Node& restore = make.Add("RestoreV2", {Op::kRestoreV2,
                                               {saver.restore->input(0), keys, slices},
                                               {{"dtypes", AttrValue::Types(entries.dtypes)}}});
  int port = 0;
  for (const NewVariable& variable : variables) {
    const Node& handle = *variable.handle;
    const Operation assign = WriteOf(Op::kAssignVariableOp, handle, restore.output(port++));
    rewriter.AddControl(*saver.restore_all,
                        rewriter.Add(InScope(restore.name(), "Assign"), assign, handle.device()));
  }
  return absl::OkStatus();
}

void List(absl::Span<const NewVariable> variables, tf::MetaGraphDef& meta) {
  auto& records = *(*meta.mutable_collection_def())[kVariablesKey].mutable_bytes_list();
  for (const NewVariable& variable : variables) {
    tf::VariableDef record;
    record.set_variable_name(absl::StrCat(variable.handle->name(), ":0"));
    record.set_initializer_name(std::string(variable.initializer->name()));
    record.set_snapshot_name(absl::StrCat(variable.read->name(), ":0"));
    record.set_initial_value_name(absl::StrCat(variable.initial_value->name(), ":0"));
    record.set_is_resource(true);
    record.set_aggregation(tf::VARIABLE_AGGREGATION_MEAN);
    records.add_value(record.SerializeAsString());
  }
}

}  // namespace

absl::StatusOr<VariableLists> VariableLists::Of(const Model& model) {
  VariableLists lists;
  if (model.meta == nullptr) return lists;
  const auto variables = RecordsIn<tf::VariableDef>(*model.meta, kVariablesKey);
  lists.initializers_ = GlobalInitializers(model.graph, variables);
  if (const tf::SaverDef& def = model.meta->saver_def(); !def.save_tensor_name().empty()) {
    const std::optional<Saver> saver = FindSaver(model.graph, def);
    if (!saver) {
      return InvalidArgument(
          "the saver ", Quoted(def.save_tensor_name()), " cannot be made to save the ranges. ",
          "Export the MetaGraph without it, or with a tf.compat.v1.train.Saver of the V2 format");
    }
    lists.savers_.push_back(*saver);
  }
  for (const tf::SaverDef& def : RecordsIn<tf::SaverDef>(*model.meta, kSaversKey)) {
    // One that has only some of the variables is for a warm start, and stays so.
    const std::optional<Saver> saver = FindSaver(model.graph, def);
    if (saver && saver->tensor_count >= variables.size() &&
        std::ranges::count(lists.savers_, saver->save, &Saver::save) == 0) {
      lists.savers_.push_back(*saver);
    }
  }
  return lists;
}

absl::Status VariableLists::Register(absl::Span<const NewVariable> variables,
                                     PassContext& context) const {
  if (variables.empty()) return absl::OkStatus();
  Model& model = context.model();
  Rewriter& rewriter = context.rewriter();
  rewriter.Begin("enroll_variables");
  NodeList initializers = initializers_;
  if (model.meta == nullptr) {
    const Node& group = rewriter.Add("init_ranges", {Op::kNoOp});
    model.graph.MarkRequested(group.output());
    initializers.push_back(&group);
    context.Note(absl::StrCat("A GraphDef has no list of variables: run ", Quoted(group.name()),
                              " to initialize the ranges, or send a MetaGraph."));
  } else {
    List(variables, *model.meta);
    PinNamedNodes(model);
  }
  for (const Node* group : initializers) {
    for (const NewVariable& variable : variables)
      rewriter.AddControl(*group, *variable.initializer);
  }
  for (const Saver& saver : savers_) {
    GF_RETURN_IF_ERROR(ExtendSave(*saver.save, variables, rewriter));
    GF_RETURN_IF_ERROR(ExtendRestore(saver, variables, rewriter));
  }
  return absl::OkStatus();
}

}  // namespace graphfold
