#include "passes/io/graph_def/meta_graph.h"

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "graphfold/tf/meta_graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/graph_def/function_summary.h"
#include "passes/io/graph_def/graph_def.h"
#include "passes/ir/tensor_name.h"
#include "passes/ir/wire.h"

namespace graphfold {
namespace {

using tf::MetaGraphDef;

// Deeper than branches and loops are ever nested.
constexpr int kDeepestRecord = 64;

Value Named(const Graph& graph, absl::string_view text) {
  const TensorName name = ParseTensorName(text);
  return {graph.Find(name.node), std::max(name.port, 0)};
}

// Collections hold records of many kinds as bytes: variables, savers, branches,
// queue runners. Any string in one that names a node is taken to mean it.
template <typename Visit>
void ForEachNamedValue(const Graph& graph, absl::string_view record, Visit visit) {
  std::vector<std::pair<absl::string_view, int>> pending = {{record, 0}};
  while (!pending.empty()) {
    const auto [bytes, depth] = pending.back();
    pending.pop_back();
    if (const Value value = Named(graph, bytes); value.node != nullptr) {
      visit(value);
    } else if (depth < kDeepestRecord) {
      for (WireReader reader(bytes); reader.Next();) {
        if (reader.IsBytes()) pending.emplace_back(reader.bytes(), depth + 1);
      }
    }
  }
}

void DescribeArgs(absl::Span<const ArgDef> args,
                  google::protobuf::RepeatedPtrField<tf::OpDef::ArgDef>& protos) {
  for (const ArgDef& arg : args) {
    tf::OpDef::ArgDef& proto = *protos.Add();
    proto.set_name(std::string(arg.name));
    proto.set_type(static_cast<tf::DataType>(arg.type));
    proto.set_type_attr(std::string(arg.type_attr));
    proto.set_number_attr(std::string(arg.number_attr));
    proto.set_type_list_attr(std::string(arg.type_list_attr));
    proto.set_is_ref(arg.is_ref);
  }
}

void Describe(const OpDef& def, tf::OpDef& proto) {
  proto.set_name(def.name);
  proto.set_is_stateful(def.stateful);
  DescribeArgs(def.inputs, *proto.mutable_input_arg());
  DescribeArgs(def.outputs, *proto.mutable_output_arg());
  for (const AttrDef& attr : def.attrs) {
    tf::OpDef::AttrDef& described = *proto.add_attr();
    described.set_name(std::string(attr.name));
    described.set_type(std::string(attr.type));
    if (attr.default_value) attr.default_value->ToProto(described.mutable_default_value());
  }
}

void ListNewOps(const Module& module, tf::OpList& list) {
  const Graph& graph = module.graph;
  std::set<absl::string_view> missing;
  for (const Op op : graph.Ops()) missing.insert(NameOf(op));
  for (Function* function : module.library.functions()) {
    if (!function->is_edited) continue;
    for (const auto& [op, count] : SummaryOf(*function).op_counts)
      missing.insert(NameOf(graph.OpNamed(op).op));
  }
  missing.erase(NameOf(Op::kNotInTable));
  for (const tf::OpDef& listed : list.op()) missing.erase(listed.name());
  for (const absl::string_view name : missing) Describe(graph.OpNamed(name), *list.add_op());
  std::stable_sort(list.mutable_op()->pointer_begin(), list.mutable_op()->pointer_end(),
                   [](const tf::OpDef* a, const tf::OpDef* b) { return a->name() < b->name(); });
}

}  // namespace

absl::StatusOr<Model> ReadMetaGraphDef(const SharedBytes& bytes, const Resources& resources) {
  if (bytes.size() > kLargestMessage) return PastLimit("the graph is past protobuf's 2 GiB");
  std::vector<absl::string_view> graph_defs;
  std::string rest;
  WireReader reader(bytes.view());
  while (reader.Next()) {
    if (reader.IsBytes(MetaGraphDef::kGraphDefFieldNumber)) {
      graph_defs.push_back(reader.bytes());
    } else {
      absl::StrAppend(&rest, reader.field());
    }
  }
  auto meta = std::make_shared<MetaGraphDef>();
  if (!reader.ok() || !meta->ParseFromString(rest)) {
    return InvalidArgument("it is cut short or damaged");
  }
  GF_ASSIGN_OR_RETURN(const SharedBytes graph_def, Merged(bytes, graph_defs));
  GF_ASSIGN_OR_RETURN(Module module, ReadGraphDef(graph_def, resources));
  return Model{std::move(module), std::move(meta)};
}

void PinNamedNodes(Model& model) {
  if (model.meta == nullptr) return;
  const MetaGraphDef& meta = *model.meta;
  Graph& graph = model.graph;
  const auto request = [&](absl::string_view record) {
    ForEachNamedValue(graph, record, [&](Value value) { graph.MarkRequested(value); });
  };
  const auto feed = [&](const tf::TensorInfo& tensor) {
    ForEachNamedValue(graph, tensor.SerializeAsString(),
                      [&](Value value) { graph.MarkFed(*value.node); });
  };
  request(meta.saver_def().SerializeAsString());
  for (const tf::AssetFileDef& asset : meta.asset_file_def()) feed(asset.tensor_info());
  for (const auto& [key, signature] : meta.signature_def()) {
    for (const auto& [name, tensor] : signature.inputs()) feed(tensor);
    for (const auto& [name, tensor] : signature.outputs()) request(tensor.SerializeAsString());
  }
  for (const auto& [key, collection] : meta.collection_def()) {
    for (const std::string& name : collection.node_list().value()) request(name);
    for (const std::string& record : collection.bytes_list().value()) request(record);
    for (const google::protobuf::Any& any : collection.any_list().value()) {
      if (tf::AssetFileDef asset;
          any.type_url().ends_with(".AssetFileDef") && asset.ParseFromString(any.value())) {
        feed(asset.tensor_info());
      } else {
        request(any.value());
      }
    }
  }
  // A saver feeds the path of the checkpoint into a Const.
  if (const Node* path = Named(graph, meta.saver_def().filename_tensor_name()).node) {
    graph.MarkFed(*path);
  }
}

absl::StatusOr<Rope> WriteMetaGraphDef(const Model& model) {
  MetaGraphDef meta = model.meta == nullptr ? MetaGraphDef() : *model.meta;
  if (meta.meta_info_def().has_stripped_op_list()) {
    ListNewOps(model, *meta.mutable_meta_info_def()->mutable_stripped_op_list());
  }
  GF_ASSIGN_OR_RETURN(const Rope graph, WriteGraphDef(model));
  Rope out(SharedBytes(SerializeDeterministically(meta)));
  AppendField(MetaGraphDef::kGraphDefFieldNumber, graph, out);
  if (out.size() > kLargestMessage) return PastLimit("the result would be past protobuf's 2 GiB");
  return out;
}

}  // namespace graphfold
