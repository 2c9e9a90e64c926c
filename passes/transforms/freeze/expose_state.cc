// A stateful RNN keeps its state in variables, which no GraphDef can hold and no two streams can
// share. Each becomes an input, and what is assigned to it becomes an output:
//
//   h = ReadVariableOp(v); AssignVariableOp(v, f(h))   =>   v = Placeholder(); v/next = f(v)

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/analysis/patterns.h"
#include "passes/io/saved_model/init_op.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/ir/tensor_name.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/control_flow/call_inliner.h"
#include "passes/transforms/simplify/matching.h"
#include "passes/transforms/simplify/pruning.h"

namespace graphfold {
namespace {

using enum Op;

// A signature, and by id the nodes that its outputs need.
struct Signature {
  tf::SignatureDef* def;
  std::vector<bool> needed;
};

std::vector<Signature> SignaturesOf(Model& model) {
  std::vector<Signature> signatures;
  if (model.meta == nullptr) return signatures;
  for (auto& [key, def] : *model.meta->mutable_signature_def()) {
    NodeList outputs;
    for (const auto& [name, info] : def.outputs()) {
      const Node* node = model.graph.Find(ParseTensorName(info.name()).node);
      if (node != nullptr) outputs.push_back(node);
    }
    signatures.push_back({&def, Ancestry(model.graph, outputs)});
  }
  return signatures;
}

// Each signature has a copy of the model, and so a write of its own.
bool BelongToSeparateSignatures(const NodeList& writes, const std::vector<Signature>& signatures) {
  absl::flat_hash_set<const Node*> owned;
  for (const Signature& signature : signatures) {
    NodeList own = writes;
    std::erase_if(own, [&](const Node* write) { return !signature.needed[write->id()]; });
    if (own.size() > 1) return false;
    owned.insert(own.begin(), own.end());
  }
  return owned.size() == writes.size();
}

struct State {
  const Node* variable;
  NodeList assignments;
  NodeList reads;
  // The Identity nodes that hand its handle on.
  NodeList handles;
};

// Nothing for a variable that is not assigned.
std::optional<OrRefusal<State>> StateIn(const Node& variable, const ControlFlow& flow,
                                        const std::vector<Signature>& signatures) {
  State state{&variable, {}, {}, {&variable}};
  std::optional<Refusal> refusal;
  for (size_t i = 0; i < state.handles.size(); ++i) {
    if (state.handles[i]->pinned()) refusal = Because("its handle is fed or fetched");
    for (const Node* user : NodesOf(state.handles[i]->uses())) {
      if (user->op() == kIdentity) {
        state.handles.push_back(user);
      } else if (user->op() == kReadVariableOp) {
        state.reads.push_back(user);
      } else if (HasTrait(*user, kUpdatesVariable)) {
        if (flow.DepthOf(*user) > 0) refusal = Because("it is written in a branch or loop");
        state.assignments.push_back(user);
      } else {
        refusal = Because("its handle goes to an op that is no plain read or write");
      }
    }
  }
  if (state.assignments.empty()) return std::nullopt;
  if (state.assignments.size() > 1 && !BelongToSeparateSignatures(state.assignments, signatures))
    refusal = Because("it is written more than once");
  if (refusal) return *refusal;
  return state;
}

// The reads of `state` that come after an assignment, each with that. `places` are those in
// ProducersFirst().
using LaterReads = std::vector<std::pair<const Node*, const Node*>>;
LaterReads FindLaterReads(const State& state, const std::vector<int>& places, const Graph& graph) {
  LaterReads later;
  for (const Node* assignment : state.assignments) {
    const int id = assignment->id();
    for (const Node* read : state.reads) {
      if (places[read->id()] > places[id] && Ancestry(graph, {read})[id])
        later.emplace_back(read, assignment);
    }
  }
  return later;
}

// Python passes inputs by keyword, so a key has no slashes, and is no reserved word.
std::string FreeKeyFor(const Node& input, const std::vector<Signature>& signatures) {
  constexpr absl::string_view kReserved =
      " False None True and as assert async await break class continue def del elif else except "
      "finally for from global if import in is lambda nonlocal not or pass raise return try while "
      "with yield ";
  std::string key = absl::StrReplaceAll(input.name(), {{"/", "_"}, {".", "_"}, {"-", "_"}});
  const auto has_key = [&](const Signature& signature) {
    return signature.def->inputs().contains(key) ||
           signature.def->outputs().contains(key + "_next");
  };
  while (absl::StrContains(kReserved, " " + key + " ") || std::ranges::any_of(signatures, has_key))
    key += "_state";
  return key;
}

// `nexts` are the outputs of the assignments.
void AddToSignatures(const Node& input, const NodeList& nexts,
                     const std::vector<Signature>& signatures) {
  const auto describe = [&](const Node& node, tf::TensorInfo& info) {
    info.set_name(absl::StrCat(node.name(), ":0"));
    info.set_dtype(static_cast<tf::DataType>(input.output_type()));
    const PartialShape shape = ShapeAttr(input, "shape");
    info.mutable_tensor_shape()->set_unknown_rank(!shape);
    for (const int64_t size : shape.value_or(Shape()))
      info.mutable_tensor_shape()->add_dim()->set_size(size);
  };
  const std::string key = FreeKeyFor(input, signatures);
  for (const auto& [def, needed] : signatures) {
    if (needed[input.id()]) describe(input, (*def->mutable_inputs())[key]);
    for (const Node* next : nexts) {
      if (needed[next->input(0).node->id()])
        describe(*next, (*def->mutable_outputs())[key + "_next"]);
    }
  }
}

// Nothing if there is no saved value, or it is all zeros.
absl::StatusOr<std::optional<StoredTensor>> StartOtherThanZeros(const Node& variable,
                                                                PassContext& context) {
  const SavedState* saved = context.model().saved.get();
  if (saved == nullptr || !saved->values.Has(variable)) return std::nullopt;
  GF_ASSIGN_OR_RETURN(const std::vector<StoredTensor> values, saved->values.Read(variable));
  if (SizeOf(values[0].dtype()) == 0) return values[0];
  GF_ASSIGN_OR_RETURN(const Tensor tensor, values[0].Load(context.resources().budget));
  const bool is_zeros = tensor.bytes().view().find_first_not_of('\0') == absl::string_view::npos;
  return is_zeros ? std::nullopt : std::optional(values[0]);
}

void AddOutput(Value output, Model& model) {
  model.graph.MarkRequested(output);
  model.outputs.push_back(Spell(output));
}

// Makes `assignment` compute the value that it would have written.
void ComputeInstead(const Node& assignment, DType dtype, Rewriter& rewriter) {
  const Op update = assignment.op() == kAssignAddVariableOp ? kAddV2 : kSub;
  rewriter.Redefine(assignment,
                    assignment.op() == kAssignVariableOp
                        ? Typed(kIdentity, dtype, {assignment.input(1)})
                        : Typed(update, dtype, {assignment.input(0), assignment.input(1)}));
}

absl::Status Expose(const State& state, const LaterReads& later_reads,
                    const std::vector<Signature>& signatures, PassContext& context) {
  const Node& variable = *state.variable;
  const DType dtype = variable.TypeAttr("dtype").value_or(DType::kInvalid);
  Model& model = context.model();
  Rewriter& rewriter = context.rewriter();
  GF_ASSIGN_OR_RETURN(const std::optional<StoredTensor> start,
                      StartOtherThanZeros(variable, context));

  rewriter.Begin("expose_state", variable);
  const Attrs declared = {{"dtype", AttrValue::Type(dtype)},
                          {"shape", AttrValue::OfShape(ShapeAttr(variable, "shape"))}};
  rewriter.Redefine(variable, {kPlaceholder, {}, declared});
  for (const Node* handle : absl::MakeSpan(state.handles).subspan(1))
    rewriter.Redefine(*handle, Typed(kIdentity, dtype, {handle->input(0)}));
  for (const Node* read : state.reads)
    rewriter.Redefine(*read, Typed(kIdentity, dtype, {read->input(0)}));
  NodeList nexts;
  for (const Node* assignment : state.assignments) {
    ComputeInstead(*assignment, dtype, rewriter);
    const Operation result = Typed(kIdentity, dtype, {assignment->output()});
    nexts.push_back(AddHelper(variable, "/next", result, rewriter).node);
    AddOutput(nexts.back()->output(), model);
  }
  for (const auto& [read, assignment] : later_reads)
    rewriter.SetInput(*read, 0, assignment->output());
  model.graph.MarkFed(variable);
  model.inputs.emplace_back(variable.name());
  AddToSignatures(variable, nexts, signatures);
  std::string first = "zeros";
  if (start) {
    const Value initial = AddHelper(variable, "/initial", Constant(*start), rewriter);
    AddOutput(initial, model);
    first = "the output " + Quoted(initial.node->name());
  }
  context.Note(absl::StrCat("Feed the state ", Quoted(variable.name()), " with ", first,
                            " at first, and then with ", Quoted(nexts.front()->name()),
                            " of the call before."));
  return absl::OkStatus();
}

}  // namespace

absl::Status ExposeState(PassContext& context) {
  const Graph& graph = context.graph();
  if (!graph.Has(kVarHandleOp)) return absl::OkStatus();
  // Savers and initializers assign every variable.
  DropUnneededNodes(context);
  GF_RETURN_IF_ERROR(InlineCalls(graph.Nodes(), context));
  const ControlFlow flow(graph);
  const std::vector<bool> runs_at_init = Ancestry(graph, InitOps(context.model()));
  const std::vector<Signature> signatures = SignaturesOf(context.model());
  std::vector<int> places(graph.id_limit());
  for (int place = 0; const Node* node : graph.ProducersFirst()) places[node->id()] = place++;
  NodeList variables = graph.Nodes();
  std::erase_if(variables, [](const Node* node) { return node->op() != kVarHandleOp; });
  absl::flat_hash_map<std::string, int> nodes_per_name;
  for (const Node* variable : variables) ++nodes_per_name[SharedNameOf(*variable)];
  for (const Node* variable : variables) {
    GF_RETURN_IF_ERROR(context.CheckLimits());
    const std::optional<OrRefusal<State>> state = StateIn(*variable, flow, signatures);
    if (!state || runs_at_init[variable->id()]) continue;
    if (!state->ok()) {
      context.Missed(*variable, state->refusal());
    } else if (nodes_per_name[SharedNameOf(*variable)] > 1) {
      context.Missed(*variable, Because("another node has its shared name"));
    } else {
      GF_RETURN_IF_ERROR(
          Expose(**state, FindLaterReads(**state, places, graph), signatures, context));
    }
  }
  return absl::OkStatus();
}

}  // namespace graphfold
