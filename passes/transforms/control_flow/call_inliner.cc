#include "passes/transforms/control_flow/call_inliner.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "graphfold/tf/graph.pb.h"
#include "passes/analysis/call_site.h"
#include "passes/base/text.h"
#include "passes/io/graph_def/function_def.h"
#include "passes/ir/verifier.h"
#include "passes/transforms/control_flow/inlining_policy.h"

namespace graphfold {
namespace {

// Each copied node carries the name of its call, so a longer one is cut short.
constexpr size_t kLongestScope = 256;

std::string ScopeOf(const Node& call) {
  const absl::string_view name = call.name();
  if (name.size() <= kLongestScope) return std::string(name);
  const size_t hash = std::hash<std::string_view>()({name.data(), name.size()});
  return absl::StrCat(Utf8Prefix(name, kLongestScope), "_", absl::Hex(hash));
}

// The body of a function with attributes of its own, for this call.
std::unique_ptr<Body> InstantiateFor(const Node& call, Function& callee, const Module& module) {
  if (call.op() == Op::kNotInTable) return Instantiate(callee, call.attrs(), module);
  tf::AttrValue function;
  call.attr("f")->ToProto(&function);
  Attrs attrs;
  for (const auto& [name, proto] : function.func().attr()) {
    absl::StatusOr<AttrValue> value = AttrValue::FromProto(proto);
    if (!value.ok()) return nullptr;
    attrs.push_back({name, *std::move(value)});
  }
  return Instantiate(callee, attrs, module);
}

bool Fits(const Node& call, const Body& body) {
  if (std::ssize(body.arguments) != call.input_count() || body.graph.types != Graph::Types::kFit)
    return false;
  for (int slot = 0; slot < call.input_count(); ++slot) {
    if (!TypeFits(call.input(slot).dtype(), body.arguments[slot]->output_type())) return false;
  }
  return std::ranges::all_of(call.uses(), [&](const Link& use) {
    const int port = use.node->input(use.slot).port;
    return port < std::ssize(body.results) &&
           TypeFits(body.results[port]->input_type(0), use.node->input_type(use.slot));
  });
}

// Copies one body into the graph, under the name of its call.
class Splice {
 public:
  Splice(const Node& call, const Body& body, Rewriter& rewriter)
      : call_(call),
        body_(body),
        rewriter_(rewriter),
        scope_(ScopeOf(call)),
        copies_(body.graph.id_limit()) {}

  // Returns the copies of the body's nodes.
  NodeList Make(bool guarded) && {
    NodeList nodes = body_.graph.Nodes();
    std::erase_if(nodes, [this](const Node* node) { return !body_.Computes(*node); });
    for (const Node* node : nodes) copies_[node->id()] = &Copy(*node);
    NodeList arguments;
    for (int slot = 0; slot < call_.input_count(); ++slot) {
      const Node& argument = *body_.arguments[slot];
      const Operation identity = Typed(Op::kIdentity, argument.output_type(), {call_.input(slot)});
      arguments.push_back(&rewriter_.Add(Scoped(argument.name()), identity, call_.device()));
      copies_[argument.id()] = arguments.back();
    }
    // A function starts once all its arguments are there, in their branch and frame.
    const Node* start = nullptr;
    if (guarded) {
      start = &rewriter_.Add(Scoped("start"), {Op::kNoOp}, call_.device());
      rewriter_.AddControls(*start, arguments);
      rewriter_.AddControls(*start, NodesOf(call_.controls()));
    }
    for (const Node* node : nodes) Connect(*node, start);
    Return(start);
    for (const Node*& node : nodes) node = copies_[node->id()];
    return nodes;
  }

 private:
  std::string Scoped(absl::string_view name) const { return absl::StrCat(scope_, "/", name); }

  Value CopyOf(Value value) const { return copies_[value.node->id()]->output(value.port); }

  const Node& Copy(const Node& node) {
    Attrs attrs(node.attrs().begin(), node.attrs().end());
    // Colocation names nodes of the function, and each call has loops of its own.
    EraseAttr(attrs, "_class");
    for (Attr& attr : attrs) {
      if (IsEnter(node.op()) && attr.name == "frame_name")
        attr.value = AttrValue::String(Scoped(attr.value.AsString().value_or("")));
    }
    return rewriter_.Add(Scoped(node.name()), node.def(), std::move(attrs),
                         node.device().empty() ? call_.device() : node.device());
  }

  void Connect(const Node& node, const Node* start) {
    const Node& copy = *copies_[node.id()];
    for (const Input& input : node.inputs()) rewriter_.AppendInput(copy, CopyOf(input));
    for (const Link& control : node.controls())
      rewriter_.AddControl(copy, *copies_[control.node->id()]);
    const auto is_argument = [](const auto& edge) { return edge.node->op() == Op::k_Arg; };
    if (start != nullptr && std::ranges::all_of(node.inputs(), is_argument) &&
        std::ranges::all_of(node.controls(), is_argument)) {
      rewriter_.AddControl(copy, *start);
    }
  }

  // The call stays, with its name and readers, as what hands on the results when
  // the function has run to its end.
  void Return(const Node* start) {
    std::vector<Value> results;
    std::vector<DType> types;
    for (const Node* result : body_.results) {
      results.push_back(CopyOf(result->input(0)));
      types.push_back(result->input_type(0));
    }
    if (results.size() == 1) {
      rewriter_.Redefine(call_, Typed(Op::kIdentity, types[0], results));
    } else if (results.empty()) {
      rewriter_.Redefine(call_, {Op::kNoOp});
    } else {
      rewriter_.Redefine(call_, {Op::kIdentityN, results, {{"T", AttrValue::Types(types)}}});
    }
    rewriter_.ClearControls(call_);
    if (start != nullptr) rewriter_.AddControl(call_, *start);
    for (const Link& effect : body_.effects->controls())
      rewriter_.AddControl(call_, *copies_[effect.node->id()]);
  }

  const Node& call_;
  const Body& body_;
  Rewriter& rewriter_;
  const std::string scope_;
  // By the id of the original.
  NodeList copies_;
};

// Inlines one call, and adds the copies to `inlined`; or says why not.
absl::Status InlineCall(const Node& call, const ControlFlow& flow, InliningPolicy& policy,
                        PassContext& context, NodeList& inlined) {
  Function& callee = *PlainCallee(call, context.model().library);
  const Body* body = BodyOf(callee, context.model());
  const std::unique_ptr<Body> instance =
      body == nullptr ? InstantiateFor(call, callee, context.model()) : nullptr;
  if (instance != nullptr) body = instance.get();
  const char* obstacle = body == nullptr ? "its function uses a custom op's outputs, has both side "
                                           "effects and a Switch, or is damaged"
                                         : policy.Obstacle(call, callee, *body);
  if (obstacle == nullptr && !Fits(call, *body))
    obstacle = "its function does not fit it, or is damaged";
  if (obstacle != nullptr) {
    context.Missed(call, Because(obstacle));
    return absl::OkStatus();
  }
  GF_RETURN_IF_ERROR(context.CountCopied(body->graph.size()));
  context.rewriter().Begin("inline_call", call);
  // A write in the body must not overtake a read that is an argument of the call.
  const int guards = body->effects->controls().empty() ? kInControlFlow | kWritesState : kAnyGuard;
  const auto is_guarded = [&](const Input& input) { return flow.HasGuard(*input.node, guards); };
  const bool guarded = !call.controls().empty() || std::ranges::any_of(call.inputs(), is_guarded);
  const NodeList nodes = Splice(call, *body, context.rewriter()).Make(guarded);
  inlined.insert(inlined.end(), nodes.begin(), nodes.end());
  return absl::OkStatus();
}

}  // namespace

absl::Status InlineCalls(NodeList calls, PassContext& context) {
  const auto is_any = [](const Node&) { return true; };
  return InlineCalls(std::move(calls), is_any, context);
}

absl::Status InlineCalls(NodeList calls, absl::FunctionRef<bool(const Node&)> is_wanted,
                         PassContext& context) {
  const Model& model = context.model();
  const int max_nesting = context.resources().limits.max_nesting;
  auto& policy = context.Remembered<InliningPolicy>(&model, max_nesting);
  for (int depth = 0;; ++depth) {
    std::erase_if(calls, [&](const Node* node) {
      return node->erased() || PlainCallee(*node, model.library) == nullptr || !is_wanted(*node);
    });
    if (calls.empty()) return absl::OkStatus();
    if (depth == max_nesting)
      return PastLimit("function calls nest more than ", max_nesting, " deep");
    if (depth == 0) policy.WeighGrowth(calls);
    const ControlFlow flow(context.graph());
    for (const Node* call : std::exchange(calls, {})) {
      GF_RETURN_IF_ERROR(context.CheckLimits());
      GF_RETURN_IF_ERROR(InlineCall(*call, flow, policy, context, calls));
    }
  }
}

bool TurnIntoCall(const Node& node, absl::string_view attr, int64_t index, Rewriter& rewriter) {
  if (node.attr(attr) == nullptr) return false;
  tf::AttrValue function;
  node.attr(attr)->ToProto(&function);
  if (const int count = function.list().func_size(); count > 0) {
    tf::NameAttrList chosen =
        function.list().func(index >= 0 && index < count ? static_cast<int>(index) : count - 1);
    *function.mutable_func() = std::move(chosen);
  }
  const absl::StatusOr<AttrValue> callee = AttrValue::FromProto(function);
  if (!function.has_func() || !callee.ok()) return false;
  rewriter.Redefine(node,
                    {node.def().stateful ? Op::kStatefulPartitionedCall : Op::kPartitionedCall,
                     {node.inputs().begin() + 1, node.inputs().end()},
                     {{"Tin", *node.attr("Tin")}, {"Tout", *node.attr("Tout")}, {"f", *callee}}});
  return true;
}

}  // namespace graphfold
