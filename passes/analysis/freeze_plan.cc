// Each variable's handle is followed forwards to every node that gets it. A node
// either has a counterpart that takes the value, or blocks the variable. A function
// that gets a handle is followed in turn, and copied with its argument retyped.

#include "passes/analysis/freeze_plan.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/graph_body.h"

namespace graphfold {
namespace {

using BodyNode = FunctionBody::BodyNode;
using Frozen = FreezePlan::Frozen;
// An output as a FunctionBody::Source: index and port.
using Output = std::pair<int, int>;
// The variable whose handle arrives at each input slot, or at each argument.
using Handles = absl::btree_map<int, const Frozen*>;

// An op that takes a handle as its first input, and its counterpart for a value.
struct Counterpart {
  Op op;
  Op for_value;
  absl::string_view type_attr;
  // How many outputs pass the handle on.
  int passes_on = 0;
};

constexpr Counterpart kCounterparts[] = {
    {Op::kReadVariableOp, Op::kIdentity, "T"},
    {Op::kResourceGather, Op::kGather, "Tparams"},
    {Op::kResourceGatherNd, Op::kGatherNd, "Tparams"},
    {Op::kVariableShape, Op::kShape, "T"},
    {Op::kIdentity, Op::kIdentity, "T", 1},
    {Op::kRefIdentity, Op::kIdentity, "T", 1},
    {Op::kEnter, Op::kEnter, "T", 1},
    {Op::kRefEnter, Op::kEnter, "T", 1},
    {Op::kSwitch, Op::kSwitch, "T", 2},
    {Op::kRefSwitch, Op::kSwitch, "T", 2},
};

// An op that takes a list of tensors, and may hand them to functions.
struct ListOp {
  Op op;
  absl::string_view types_attr;
  // The slot at which the list starts.
  int first = 0;
  // Whether each comes out again at the same position.
  bool passes_on = false;
  absl::string_view function_attrs[2];
};

constexpr ListOp kListOps[] = {
    {Op::kIdentityN, "T", 0, true},
    {Op::kWhile, "T", 0, true, {"cond", "body"}},
    {Op::kIf, "Tin", 1, false, {"then_branch", "else_branch"}},
    {Op::kCase, "Tin", 1, false, {"branches"}},
    {Op::kStatefulPartitionedCall, "Tin", 0, false, {"f"}},
};

template <typename Row, size_t kRows>
const Row* RowFor(const Row (&table)[kRows], Op op) {
  const Row* row = absl::c_find_if(table, [op](const Row& other) { return other.op == op; });
  return row == std::end(table) ? nullptr : row;
}

bool IsReference(const Frozen& frozen) { return frozen.variable->op() != Op::kVarHandleOp; }

std::vector<int> PortsThatPassOn(Op op, int slot) {
  const ListOp* list = RowFor(kListOps, op);
  if (list != nullptr && list->passes_on) return {slot};
  std::vector<int> ports;
  if (const Counterpart* row = RowFor(kCounterparts, op); row != nullptr && slot == 0) {
    for (int port = 0; port < row->passes_on; ++port) ports.push_back(port);
  }
  return ports;
}

void Put(Attrs& attrs, absl::string_view name, AttrValue value) {
  EraseAttr(attrs, name);
  attrs.push_back({name, std::move(value)});
}

// The node as it is, without the hints that speak of handles.
NodeEdit StartEdit(const BodyNode& node) {
  NodeEdit edit{std::string(node.name), node.def->name, node.attrs};
  EraseAttrsIf(edit.attrs, [](const Attr& attr) {
    return attr.name == "_output_shapes" || attr.name == "_handle_dtypes" ||
           attr.name == "_handle_shapes";
  });
  return edit;
}

absl::btree_map<int, TensorType> TypesOf(const Handles& handles) {
  absl::btree_map<int, TensorType> types;
  for (const auto& [position, frozen] : handles) {
    types.emplace(position, TensorType{frozen->value.dtype(), frozen->value.shape()});
  }
  return types;
}

// Where handles go in one body.
struct Flow {
  absl::btree_map<Output, const Frozen*> carried;
  // By the index of the node that gets them.
  absl::btree_map<int, Handles> received;
};

Flow Follow(const FunctionBody& body, absl::btree_map<Output, const Frozen*> sources) {
  absl::flat_hash_map<Output, std::vector<std::pair<int, int>>> readers;
  for (int index = 0; index < std::ssize(body.nodes); ++index) {
    const auto& inputs = body.nodes[index].inputs;
    for (int slot = 0; slot < std::ssize(inputs); ++slot) {
      readers[{inputs[slot].index, inputs[slot].port}].emplace_back(index, slot);
    }
  }
  std::vector<std::pair<Output, const Frozen*>> pending(sources.begin(), sources.end());
  Flow flow{.carried = std::move(sources)};
  while (!pending.empty()) {
    const auto [output, frozen] = pending.back();
    pending.pop_back();
    for (const auto& [index, slot] : readers[output]) {
      const OpDef& def = *body.nodes[index].def;
      if (IsReference(*frozen) && TakesNoReference(def)) continue;
      flow.received[index][slot] = frozen;
      for (const int port : PortsThatPassOn(def.op, slot)) {
        if (flow.carried.emplace(Output(index, port), frozen).second) {
          pending.emplace_back(Output(index, port), frozen);
        }
      }
    }
  }
  return flow;
}

// One attempt to freeze some variables. It stands only if none was blocked.
class Attempt {
 public:
  Attempt(const Graph& graph, const Resources& resources) : graph_(graph), resources_(resources) {}

  std::vector<NodeEdit> EditsFor(const FunctionBody& body, const Flow& flow, int depth) {
    std::vector<NodeEdit> edits;
    for (const auto& [index, handles] : flow.received) {
      const BodyNode& node = body.nodes[index];
      if (std::optional<NodeEdit> edit = EditFor(node, handles, depth)) {
        edits.push_back(*std::move(edit));
        continue;
      }
      for (const auto& [slot, frozen] : handles) {
        Block(*frozen, absl::StrCat(Quoted(node.name), " (", node.def->name,
                                    ") writes it or needs its handle"));
      }
    }
    return edits;
  }

  void Block(const Frozen& frozen, std::string why) {
    blocked.try_emplace(frozen.variable, std::move(why));
  }

  absl::flat_hash_map<const Node*, std::string> blocked;
  std::vector<Function> functions;

 private:
  std::optional<NodeEdit> EditFor(const BodyNode& node, const Handles& handles, int depth) {
    if (const ListOp* row = RowFor(kListOps, node.def->op)) {
      return EditList(node, *row, handles, depth);
    }
    NodeEdit edit = StartEdit(node);
    if (node.def->op == Op::kNotInTable) {
      const std::optional<std::string> copy = Copy(edit.op, node, handles, false, depth);
      if (!copy) return std::nullopt;
      edit.op = *copy;
      return edit;
    }
    const Counterpart* row = RowFor(kCounterparts, node.def->op);
    const AttrValue* batch_dims = FindAttr(node.attrs, "batch_dims");
    if (row == nullptr || handles.rbegin()->first != 0 ||
        (batch_dims != nullptr && batch_dims->AsInt() != 0)) {
      return std::nullopt;
    }
    edit.op = std::string(NameOf(row->for_value));
    EraseAttrsIf(edit.attrs, [](const Attr& attr) {
      return attr.name == "dtype" || attr.name == "batch_dims";
    });
    Put(edit.attrs, row->type_attr, AttrValue::Type(handles.begin()->second->value.dtype()));
    return edit;
  }

  std::optional<NodeEdit> EditList(const BodyNode& node, const ListOp& row, const Handles& handles,
                                   int depth) {
    const AttrValue* listed = FindAttr(node.attrs, row.types_attr);
    if (listed == nullptr) return std::nullopt;
    std::vector<DType> types(listed->AsTypes().begin(), listed->AsTypes().end());
    Handles arguments;
    for (const auto& [slot, frozen] : handles) {
      if (slot < row.first || slot - row.first >= std::ssize(types)) return std::nullopt;
      types[slot - row.first] = frozen->value.dtype();
      arguments[slot - row.first] = frozen;
    }
    NodeEdit edit = StartEdit(node);
    Put(edit.attrs, row.types_attr, AttrValue::Types(types));
    for (Attr& attr : edit.attrs) {
      if (attr.name == "output_shapes" && row.passes_on) {
        attr.value = WithShapes(attr.value, TypesOf(arguments));
      } else if (attr.name == "_read_only_resource_inputs") {
        std::vector<int64_t> slots(attr.value.AsInts().begin(), attr.value.AsInts().end());
        std::erase_if(slots,
                      [&](int64_t slot) { return handles.contains(static_cast<int>(slot)); });
        attr.value = AttrValue::Ints(slots);
      } else if (absl::c_linear_search(row.function_attrs, attr.name)) {
        std::vector<std::string> names;
        for (const std::string& name : attr.value.functions()) {
          std::optional<std::string> copy = Copy(name, node, arguments, attr.name == "body", depth);
          if (!copy) return std::nullopt;
          names.push_back(*std::move(copy));
        }
        attr.value = WithFunctionNames(attr.value, names);
      }
    }
    return edit;
  }

  // The name of a copy of the function that takes the values of `arguments`.
  std::optional<std::string> Copy(absl::string_view name, const BodyNode& call,
                                  const Handles& arguments, bool is_loop_body, int depth) {
    const Function* function = graph_.library().Find(name);
    if (function == nullptr || depth >= resources_.limits.max_nesting ||
        copied_nodes_ > resources_.limits.max_inlined_nodes ||
        copied_bytes_ > resources_.budget.limit() || !resources_.cancellation.Check().ok()) {
      return std::nullopt;
    }
    const bool is_direct = call.def->op == Op::kNotInTable;
    const absl::StatusOr<FunctionBody> body =
        FunctionBody::Of(*function, is_direct ? call.attrs : Attrs(), graph_);
    if (!body.ok()) return std::nullopt;
    copied_nodes_ += body->nodes.size() + 1;
    copied_bytes_ += function->def.size();

    absl::btree_map<Output, const Frozen*> sources;
    for (const auto& [position, frozen] : arguments) {
      if (IsReference(*frozen)) return std::nullopt;
      sources[{position, FunctionBody::Source::kArgument}] = frozen;
    }
    const Flow flow = Follow(*body, std::move(sources));
    BlockEscapes(*function, *body, flow, is_loop_body ? arguments : Handles());
    std::vector<NodeEdit> edits = EditsFor(*body, flow, depth + 1);
    absl::StatusOr<Function> copy =
        Edited(*function, {FreeName(name), TypesOf(arguments), is_loop_body, std::move(edits)});
    if (!copy.ok()) return std::nullopt;
    return functions.emplace_back(*std::move(copy)).name;
  }

  // A function must return the handles `expected`, each in its place, and no others.
  void BlockEscapes(const Function& function, const FunctionBody& body, const Flow& flow,
                    const Handles& expected) {
    for (int position = 0; position < std::ssize(body.results); ++position) {
      const auto carried =
          flow.carried.find({body.results[position].index, body.results[position].port});
      const Frozen* returned = carried == flow.carried.end() ? nullptr : carried->second;
      const Frozen* wanted = expected.contains(position) ? expected.at(position) : nullptr;
      if (returned == wanted) continue;
      for (const Frozen* frozen : {returned, wanted}) {
        if (frozen == nullptr) continue;
        Block(*frozen,
              absl::StrCat("the function ", Quoted(function.name), " passes its handle on"));
      }
    }
  }

  std::string FreeName(absl::string_view name) {
    while (true) {
      std::string free = absl::StrCat(name, "_frozen_", ++last_suffix_);
      if (graph_.library().Find(free) == nullptr) return free;
    }
  }

  const Graph& graph_;
  const Resources& resources_;
  size_t copied_nodes_ = 0;
  size_t copied_bytes_ = 0;
  int last_suffix_ = 0;
};

// Starts a plan that freezes every needed variable that has a value of its own.
absl::StatusOr<FreezePlan> Candidates(NodeList variables, const SavedValues& values,
                                      const Resources& resources) {
  std::erase_if(variables, [](const Node* node) { return !IsVariable(node->op()) || node->fed(); });
  absl::flat_hash_map<std::string, int> nodes_per_name;
  for (const Node* variable : variables) ++nodes_per_name[SharedNameOf(*variable)];

  // Checksums are the one pass over the weights here, so they are spread out.
  std::vector<absl::StatusOr<std::vector<StoredTensor>>> saved(variables.size());
  resources.parallel_for(variables.size(), [&](size_t i) {
    if (values.Has(*variables[i]) && resources.cancellation.Check().ok()) {
      saved[i] = values.Read(*variables[i]);
    }
  });
  GF_RETURN_IF_ERROR(resources.cancellation.Check());

  FreezePlan plan;
  for (size_t i = 0; i < variables.size(); ++i) {
    const Node* variable = variables[i];
    if (!values.Has(*variable)) {
      plan.kept.push_back(
          {variable,
           "it has no saved value, so the model must set it, as it does an asset's path"});
    } else if (!saved[i].ok()) {
      return WithContext(saved[i].status(),
                         "cannot freeze the variable " + Quoted(variable->name()));
    } else if (nodes_per_name[SharedNameOf(*variable)] > 1) {
      plan.kept.push_back({variable, "another node has its shared name"});
    } else {
      plan.frozen.push_back({variable, saved[i]->front()});
    }
  }
  return plan;
}

}  // namespace

bool TakesNoReference(const OpDef& def) {
  return def.op != Op::kNotInTable &&
         absl::c_none_of(def.inputs, [](const ArgDef& input) { return input.is_ref; });
}

absl::StatusOr<FreezePlan> PlanFreeze(const Graph& graph, const SavedValues& values,
                                      const Resources& resources) {
  const GraphBody needed = GraphBody::Above(graph, PinnedNodes(graph));
  GF_ASSIGN_OR_RETURN(FreezePlan plan, Candidates(needed.nodes, values, resources));
  std::vector<int> index_of(graph.id_limit());
  for (int index = 0; index < std::ssize(needed.nodes); ++index) {
    index_of[needed.nodes[index]->id()] = index;
  }
  while (true) {
    absl::btree_map<Output, const Frozen*> sources;
    for (const Frozen& frozen : plan.frozen)
      sources[{index_of[frozen.variable->id()], 0}] = &frozen;
    const Flow flow = Follow(needed.body, std::move(sources));
    Attempt attempt(graph, resources);
    plan.edits = attempt.EditsFor(needed.body, flow, 0);
    GF_RETURN_IF_ERROR(resources.cancellation.Check());
    for (const auto& [output, frozen] : flow.carried) {
      const Node& node = *needed.nodes[output.first];
      if (!IsReference(*frozen) && (node.fed() || node.requested(output.second))) {
        attempt.Block(*frozen,
                      absl::StrCat("its handle ", Quoted(node.name()), " is fed or fetched"));
      }
    }
    if (attempt.blocked.empty()) {
      plan.functions = std::move(attempt.functions);
      return plan;
    }
    std::erase_if(plan.frozen, [&](const Frozen& frozen) {
      const auto why = attempt.blocked.find(frozen.variable);
      if (why != attempt.blocked.end()) plan.kept.push_back({frozen.variable, why->second});
      return why != attempt.blocked.end();
    });
  }
}

}  // namespace graphfold
