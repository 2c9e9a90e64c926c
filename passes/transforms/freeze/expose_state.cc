// A stateful RNN keeps its state in variables, which no GraphDef can hold and no two streams can
// share. Each becomes an input, and what is assigned to it becomes an output:
//
//   h = ReadVariableOp(v); AssignVariableOp(v, f(h))   =>   v = Placeholder(); v/next = f(v)

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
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

struct State {
  const Node* variable;
  const Node* assignment = nullptr;
  NodeList reads;
  // The Identity nodes that hand its handle on.
  NodeList handles;
};

// Nothing for a variable that is not assigned.
std::optional<OrRefusal<State>> StateIn(const Node& variable, const ControlFlow& flow) {
  State state{&variable, nullptr, {}, {&variable}};
  std::optional<Refusal> refusal;
  for (size_t i = 0; i < state.handles.size(); ++i) {
    if (state.handles[i]->pinned()) refusal = Because("its handle is fed or fetched");
    for (const Node* user : NodesOf(state.handles[i]->uses())) {
      if (user->op() == kIdentity) {
        state.handles.push_back(user);
      } else if (user->op() == kReadVariableOp) {
        state.reads.push_back(user);
      } else if (HasTrait(*user, kUpdatesVariable)) {
        if (state.assignment != nullptr) refusal = Because("it is written more than once");
        state.assignment = user;
      } else {
        refusal = Because("its handle goes to an op that is no plain read or write");
      }
    }
  }
  if (state.assignment == nullptr) return std::nullopt;
  if (flow.DepthOf(*state.assignment) > 0) refusal = Because("it is written in a branch or loop");
  if (refusal) return *refusal;
  return state;
}

// The reads of `state` that come after its assignment. `places` are those in ProducersFirst().
NodeList LaterReads(const State& state, const std::vector<int>& places, const Graph& graph) {
  NodeList reads = state.reads;
  const int id = state.assignment->id();
  std::erase_if(reads, [&](const Node* read) {
    return places[read->id()] < places[id] || !Ancestry(graph, {read})[id];
  });
  return reads;
}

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

void AddToSignatures(const State& state, const Node& next,
                     const std::vector<Signature>& signatures) {
  const Node& input = *state.variable;
  const auto describe = [&](const Node& node, tf::TensorInfo& info) {
    info.set_name(absl::StrCat(node.name(), ":0"));
    info.set_dtype(static_cast<tf::DataType>(input.output_type()));
    const PartialShape shape = ShapeAttr(input, "shape");
    info.mutable_tensor_shape()->set_unknown_rank(!shape);
    for (const int64_t size : shape.value_or(Shape()))
      info.mutable_tensor_shape()->add_dim()->set_size(size);
  };
  // Python passes inputs by keyword, so a key has no slashes.
  std::string key = absl::StrReplaceAll(input.name(), {{"/", "_"}, {".", "_"}, {"-", "_"}});
  const auto has_key = [&](const Signature& signature) {
    return signature.def->inputs().contains(key) ||
           signature.def->outputs().contains(key + "_next");
  };
  while (std::ranges::any_of(signatures, has_key)) key += "_state";
  for (const auto& [def, needed] : signatures) {
    if (needed[input.id()]) describe(input, (*def->mutable_inputs())[key]);
    if (needed[state.assignment->id()]) describe(next, (*def->mutable_outputs())[key + "_next"]);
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

absl::Status Expose(const State& state, const NodeList& later_reads,
                    const std::vector<Signature>& signatures, PassContext& context) {
  const Node& variable = *state.variable;
  const Node& assignment = *state.assignment;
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
  const Op update = assignment.op() == kAssignAddVariableOp ? kAddV2 : kSub;
  rewriter.Redefine(assignment,
                    assignment.op() == kAssignVariableOp
                        ? Typed(kIdentity, dtype, {assignment.input(1)})
                        : Typed(update, dtype, {assignment.input(0), assignment.input(1)}));
  for (const Node* read : state.reads)
    rewriter.Redefine(*read, Typed(kIdentity, dtype, {read->input(0)}));
  for (const Node* read : later_reads) rewriter.SetInput(*read, 0, assignment.output());
  const Value next =
      AddHelper(variable, "/next", Typed(kIdentity, dtype, {assignment.output()}), rewriter);
  model.graph.MarkFed(variable);
  model.inputs.emplace_back(variable.name());
  AddOutput(next, model);
  AddToSignatures(state, *next.node, signatures);
  std::string first = "zeros";
  if (start) {
    const Value initial = AddHelper(variable, "/initial", Constant(*start), rewriter);
    AddOutput(initial, model);
    first = "the output " + Quoted(initial.node->name());
  }
  context.Note(absl::StrCat("Feed the state ", Quoted(variable.name()), " with ", first,
                            " at first, and then with ", Quoted(next.node->name()),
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
    const std::optional<OrRefusal<State>> state = StateIn(*variable, flow);
    if (!state || runs_at_init[variable->id()]) continue;
    if (!state->ok()) {
      context.Missed(*variable, state->refusal());
    } else if (nodes_per_name[SharedNameOf(*variable)] > 1) {
      context.Missed(*variable, Because("another node has its shared name"));
    } else {
      GF_RETURN_IF_ERROR(Expose(**state, LaterReads(**state, places, graph), signatures, context));
    }
  }
  return absl::OkStatus();
}

}  // namespace graphfold
