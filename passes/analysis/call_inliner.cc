#include "passes/analysis/call_inliner.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "graphfold/tf/graph.pb.h"
#include "passes/analysis/guards.h"
#include "passes/analysis/left_alone.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/graph/verifier.h"
#include "passes/io/function_def.h"

namespace graphfold {
namespace {

using Source = FunctionBody::Source;

// Null unless a node of this op and these attributes calls a function of the library.
const Function* Callee(const OpDef& def, absl::Span<const Attr> attrs, const Library& library) {
  if (def.op == Op::kNotInTable) return library.Find(def.name);
  if (def.op != Op::kPartitionedCall && def.op != Op::kStatefulPartitionedCall) return nullptr;
  const AttrValue* function = FindAttr(attrs, "f");
  return function == nullptr || function->functions().empty()
             ? nullptr
             : library.Find(function->functions().front());
}

const Function* Callee(const Node& node, const Library& library) {
  return Callee(node.def(), node.attrs(), library);
}

// How many nodes a call grows into, with the calls that it makes in turn. A few functions
// that each call the next twice stand for more nodes than could be made in any time.
class Growth {
 public:
  Growth(const Graph& graph, const Limits& limits) : graph_(graph), limits_(limits) {}

  // Stops counting once past the limit on inlined nodes, where a recursive function is.
  size_t Of(const Function& function, int depth = 0) {
    const size_t too_many = limits_.max_inlined_nodes + 1;
    if (depth == limits_.max_nesting) return 0;
    if (const auto [known, is_new] = sizes_.try_emplace(&function, too_many); !is_new)
      return known->second;
    const absl::StatusOr<FunctionBody> body = FunctionBody::Of(function, {}, graph_);
    if (!body.ok() || body->keep_whole) return sizes_[&function] = 0;
    size_t size = body->nodes.size();
    for (const FunctionBody::BodyNode& node : body->nodes) {
      if (const Function* callee = Callee(*node.def, node.attrs, graph_.library()))
        size = std::min(size + Of(*callee, depth + 1), too_many);
    }
    return sizes_[&function] = size;
  }

 private:
  const Graph& graph_;
  const Limits& limits_;
  absl::flat_hash_map<const Function*, size_t> sizes_;
};

absl::StatusOr<FunctionBody> BodyFor(const Node& call, const Function& callee, const Graph& graph) {
  if (call.op() == Op::kNotInTable) return FunctionBody::Of(callee, call.attrs(), graph);
  tf::AttrValue function;
  call.attr("f")->ToProto(&function);
  Attrs attrs;
  for (const auto& [name, proto] : function.func().attr()) {
    GF_ASSIGN_OR_RETURN(AttrValue value, AttrValue::FromProto(proto));
    attrs.push_back({name, std::move(value)});
  }
  return FunctionBody::Of(callee, attrs, graph);
}

// Functions are not verified when they are read, so the body is tried as a graph of its own.
bool IsWellFormed(const FunctionBody& body, const Graph& owner) {
  Graph graph;
  const Node* outside = graph.Add("", owner.OpNamed(""), {}, {});
  NodeList nodes;
  for (const FunctionBody::BodyNode& node : body.nodes) {
    nodes.push_back(graph.Add(node.name, *node.def, {}, Attrs(node.attrs)));
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Source input : body.nodes[i].inputs) {
      graph.Connect(*nodes[i], input.port == Source::kArgument
                                   ? outside->output()
                                   : nodes[input.index]->output(input.port));
    }
    for (const Source control : body.nodes[i].controls) {
      if (control.port != Source::kArgument) graph.ConnectControl(*nodes[i], *nodes[control.index]);
    }
  }
  return Verify(graph).ok();
}

// Such a node finds its state by its own name, which inlining would change.
bool OwnsState(const FunctionBody::BodyNode& node) {
  const AttrValue* name = node.def->AttrOrDefault(node.attrs, "shared_name");
  return node.def->stateful && name != nullptr && name->AsString() == "";
}

// A function's effects all happen, read or not, so the call must wait for them.
bool HasEffect(const FunctionBody::BodyNode& node) {
  return node.def->stateful && GuardsOf(*node.def) == kWritesState;
}

// Keras has each grouped convolution compiled, because CPUs once had no kernel for
// one. For two dimensions with the channels last, they now do.
bool OnlyConvolves(const FunctionBody& body) {
  int convolutions = 0;
  for (const FunctionBody::BodyNode& node : body.nodes) {
    using enum Op;
    constexpr Op kPlumbing[] = {kConst, kIdentity, kNoOp, kReadVariableOp, kExpandDims, kSqueeze};
    if (std::ranges::count(kPlumbing, node.def->op) > 0) continue;
    if (node.def->op != kConv2D ||
        node.def->AttrOrDefault(node.attrs, "data_format")->AsString() != "NHWC") {
      return false;
    }
    ++convolutions;
  }
  return convolutions == 1;
}

// What completes "was left alone, because"; null if the call can be inlined.
const char* Obstacle(const Node& call, const absl::StatusOr<FunctionBody>& body,
                     const Graph& graph) {
  if (call.fed()) return "it is an input";
  if (!body.ok()) return "its function uses a custom op's outputs, or is damaged";
  const bool compiled = call.BoolAttr("_XlaMustCompile") == true;
  if (compiled ? !OnlyConvolves(*body) : body->keep_whole || call.BoolAttr("_noinline") == true) {
    return "its function is marked to be compiled or kept whole";
  }
  if (std::ranges::any_of(body->nodes, OwnsState)) return "its function has state of its own";
  // An effect under a Switch may not run, and waiting for it would then stop the results.
  const auto flows = [](const FunctionBody::BodyNode& node) { return IsControlFlow(node.def->op); };
  if (std::ranges::any_of(body->nodes, flows) && std::ranges::any_of(body->nodes, HasEffect)) {
    return "its function has both side effects and TensorFlow 1's control flow";
  }
  const auto reads_past_results = [&](const Link& use) {
    return use.node->input(use.slot).port >= std::ssize(body->results);
  };
  if (std::ssize(body->argument_types) != call.input_count() ||
      std::ranges::any_of(call.uses(), reads_past_results) || !IsWellFormed(*body, graph)) {
    return "its function does not fit it, or is damaged";
  }
  return nullptr;
}

// Copies one body into the graph, under the name of its call.
class Splice {
 public:
  Splice(const Node& call, const FunctionBody& body, Rewriter& rewriter)
      : call_(call), body_(body), rewriter_(rewriter) {}

  // Returns the copies of the body's nodes.
  NodeList Make(bool guarded) && {
    for (const FunctionBody::BodyNode& node : body_.nodes) nodes_.push_back(&Copy(node));
    for (int i = 0; i < call_.input_count(); ++i) {
      arguments_.push_back(&rewriter_.Add(
          Scoped(body_.argument_names[i]),
          Typed(Op::kIdentity, body_.argument_types[i], {call_.input(i)}), call_.device()));
    }
    // A function starts once all its arguments are there, in their branch and frame.
    const Node* start =
        guarded ? &rewriter_.Add(Scoped("start"), {Op::kNoOp}, call_.device()) : nullptr;
    if (start != nullptr) {
      rewriter_.AddControls(*start, arguments_);
      rewriter_.AddControls(*start, NodesOf(call_.controls()));
    }
    for (size_t i = 0; i < nodes_.size(); ++i) Connect(body_.nodes[i], *nodes_[i], start);
    Return(start);
    return std::move(nodes_);
  }

 private:
  std::string Scoped(absl::string_view name) const { return absl::StrCat(call_.name(), "/", name); }

  Value ValueOf(Source source) const {
    return source.port == Source::kArgument ? arguments_[source.index]->output()
                                            : nodes_[source.index]->output(source.port);
  }

  const Node& Copy(const FunctionBody::BodyNode& node) {
    Attrs attrs = node.attrs;
    // Colocation names nodes of the function, and each call has loops of its own.
    EraseAttr(attrs, "_class");
    for (Attr& attr : attrs) {
      if (IsEnter(node.def->op) && attr.name == "frame_name")
        attr.value = AttrValue::String(Scoped(attr.value.AsString().value_or("")));
    }
    return rewriter_.Add(Scoped(node.name), *node.def, std::move(attrs),
                         node.device.empty() ? call_.device() : node.device);
  }

  void Connect(const FunctionBody::BodyNode& node, const Node& copy, const Node* start) {
    for (const Source input : node.inputs) rewriter_.AppendInput(copy, ValueOf(input));
    for (const Source control : node.controls) rewriter_.AddControl(copy, *ValueOf(control).node);
    const auto is_argument = [](Source source) { return source.port == Source::kArgument; };
    if (start != nullptr && std::ranges::all_of(node.inputs, is_argument) &&
        std::ranges::all_of(node.controls, is_argument)) {
      rewriter_.AddControl(copy, *start);
    }
  }

  // The call stays, with its name and readers, as what hands on the results when
  // the function has run to its end.
  void Return(const Node* start) {
    std::vector<Value> results;
    for (const Source result : body_.results) results.push_back(ValueOf(result));
    if (results.size() == 1) {
      rewriter_.Redefine(call_, Typed(Op::kIdentity, body_.result_types[0], results));
    } else if (results.empty()) {
      rewriter_.Redefine(call_, {Op::kNoOp});
    } else {
      rewriter_.Redefine(call_,
                         {Op::kIdentityN, results, {{"T", AttrValue::Types(body_.result_types)}}});
    }
    rewriter_.ClearControls(call_);
    if (start != nullptr) rewriter_.AddControl(call_, *start);
    for (const int index : body_.control_results) rewriter_.AddControl(call_, *nodes_[index]);
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (HasEffect(body_.nodes[i])) rewriter_.AddControl(call_, *nodes_[i]);
    }
  }

  const Node& call_;
  const FunctionBody& body_;
  Rewriter& rewriter_;
  NodeList arguments_;
  NodeList nodes_;
};

}  // namespace

absl::Status InlineCalls(NodeList calls, PassContext& context) {
  const Graph& graph = context.graph();
  const Limits& limits = context.resources().limits;
  LeftAlone left;
  Growth growth(graph, limits);
  for (int depth = 0;; ++depth) {
    std::erase_if(calls, [&](const Node* node) {
      return node->erased() || Callee(*node, graph.library()) == nullptr;
    });
    if (calls.empty()) break;
    if (depth == limits.max_nesting)
      return PastLimit("function calls nest more than ", limits.max_nesting, " deep");
    const Guards guards(graph);
    const auto is_guarded = [&](const Input& input) {
      return guards.Has(*input.node, kControlFlow | kWritesState);
    };
    for (const Node* call : std::exchange(calls, {})) {
      GF_RETURN_IF_ERROR(context.CheckCancelled());
      const Function& callee = *Callee(*call, graph.library());
      const absl::StatusOr<FunctionBody> body = BodyFor(*call, callee, graph);
      if (const char* obstacle = Obstacle(*call, body, graph)) {
        left.Add(*call, obstacle);
        continue;
      }
      if (const size_t all = growth.Of(callee); all > limits.max_inlined_nodes)
        return context.CountInlined(all);
      GF_RETURN_IF_ERROR(context.CountInlined(body->nodes.size() + body->argument_types.size()));
      context.rewriter().Begin("inline_call", *call);
      const bool guarded =
          !call->controls().empty() || std::ranges::any_of(call->inputs(), is_guarded);
      const NodeList nodes = Splice(*call, *body, context.rewriter()).Make(guarded);
      calls.insert(calls.end(), nodes.begin(), nodes.end());
    }
  }
  left.Tell("Inlining", context);
  return absl::OkStatus();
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
