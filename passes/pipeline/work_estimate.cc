#include "passes/pipeline/work_estimate.h"

#include <algorithm>
#include <vector>

#include "passes/analysis/call_site.h"
#include "passes/analysis/shapes.h"
#include "passes/io/graph_def/function_def.h"
#include "passes/ir/tensor_name.h"
#include "passes/ops/einsum.h"

namespace graphfold {
namespace {

constexpr size_t kMostNodes = 20000;

// A value that is handed to a function, or comes back from one.
struct Operand {
  // For a handle, the second is that of its variable.
  OutputFacts facts;
  bool follows_inputs = false;
};

// Symbols mean nothing in another graph.
ShapeFacts WithoutSymbols(ShapeFacts facts) {
  for (PartialShape* sizes : {&facts.shape, &facts.sizes}) {
    if (!*sizes) continue;
    for (int64_t& size : **sizes) size = std::max(size, kUnknownSize);
  }
  return facts;
}

int64_t ElementsOf(const PartialShape& shape) {
  return shape ? ElementCount(*shape).value_or(kUnknownSize) : kUnknownSize;
}

// Negative if they are not known.
int64_t MultiplyAdds(const Operands& in, const PartialShape& output) {
  using Kind = LayerForm::Kind;
  const Op float_op = RecordOf(in.node.op()).in_float.value_or(in.node.op());
  const LayerForm& form = RecordOf(float_op).layer;
  if (form.kind == Kind::kNone) return 0;
  if (in.node.op() == Op::kEinsum) return MultiplySizes(ElementsOf(output), EinsumTerms(in));
  if (!in.shape(1) || in.shape(1)->size() < 2) return kUnknownSize;
  const Shape& weights = *in.shape(1);
  if (form.kind == Kind::kMatrix) {
    const bool is_transposed = in.node.BoolAttr(form.transposes_weights) == true;
    return MultiplySizes(ElementsOf(output), weights.end()[is_transposed ? -1 : -2]);
  }
  const Shape terms(weights.begin(), weights.end() - (form.kind == Kind::kDepthwise ? 2 : 1));
  return MultiplySizes(ElementsOf(form.kind == Kind::kTransposed ? in.shape(2) : output),
                       ElementsOf(terms));
}

class Estimator {
 public:
  Estimator(const Model& model, const Resources& resources)
      : model_(model), resources_(resources) {}

  std::optional<v1::WorkEstimate> Run() {
    Frame frame(model_.graph, resources_);
    if (!Visit(frame, OutputNodes(), 0)) return std::nullopt;
    return estimate_;
  }

 private:
  struct Frame {
    Frame(const Graph& of, const Resources& resources)
        : graph(of), constants(resources), shapes(of, constants), follows_inputs(of.id_limit()) {
      shapes.AssumeVariablesKeepShapes();
    }

    Operand OperandOf(Value value) {
      Operand operand = {{WithoutSymbols(shapes.FactsOf(value))}, follows_inputs[value.node->id()]};
      if (value.dtype() == DType::kResource)
        operand.facts.push_back(WithoutSymbols(shapes.FactsOf(value.node->output(1))));
      return operand;
    }

    const Graph& graph;
    Constants constants;
    Shapes shapes;
    std::vector<bool> follows_inputs;
  };

  // The methods of a SavedModel are pinned too, but would count its layers again.
  NodeList OutputNodes() const {
    NodeList nodes;
    for (const std::string& output : model_.outputs) {
      if (const Node* node = model_.graph.Find(ParseTensorName(output).node)) nodes.push_back(node);
    }
    return nodes;
  }

  // NOLINTBEGIN(misc-no-recursion): bounded by the limit on nesting.
  //
  // False once there have been too many nodes.
  bool Visit(Frame& frame, NodeList ends, int depth) {
    nodes_ += frame.graph.size();
    if (nodes_ > kMostNodes) return false;
    const std::vector<bool> needed = Ancestry(frame.graph, std::move(ends));
    for (const Node* node : frame.graph.ProducersFirst()) {
      if (!needed[node->id()] || node->op() == Op::k_Arg) continue;
      const auto follows = [&](const Input& input) {
        return frame.follows_inputs[input.node->id()];
      };
      frame.follows_inputs[node->id()] = node->fed() || HasTrait(*node, kTakesFeed) ||
                                         std::ranges::any_of(node->inputs(), follows);
      if (HasTrait(*node, kTakesFeed)) {
        PartialShape shape = PlaceholderShape(*node, frame.graph);
        if (shape && !shape->empty() && shape->front() < 0) shape->front() = 1;
        frame.shapes.Assume(*node, {{shape}});
      } else if (const Body* body = BodyCalledBy(*node, depth)) {
        if (!VisitCall(*node, *body, frame, depth)) return false;
      } else if (frame.follows_inputs[node->id()]) {
        Count(*node, frame.shapes);
      }
    }
    return true;
  }

  bool VisitCall(const Node& call, const Body& body, Frame& caller, int depth) {
    Frame callee(body.graph, resources_);
    for (int slot = 0; slot < call.input_count(); ++slot) {
      Operand argument = caller.OperandOf(call.input(slot));
      callee.shapes.Assume(*body.arguments[slot], std::move(argument.facts));
      callee.follows_inputs[body.arguments[slot]->id()] = argument.follows_inputs;
    }
    if (!Visit(callee, PinnedNodes(body.graph), depth + 1)) return false;
    OutputFacts results;
    for (const Node* result : body.results)
      results.push_back(callee.OperandOf(result->input(0)).facts[0]);
    caller.shapes.Assume(call, std::move(results));
    return true;
  }
  // NOLINTEND(misc-no-recursion)

  const Body* BodyCalledBy(const Node& node, int depth) const {
    Function* callee = PlainCallee(node, model_.library);
    if (callee == nullptr || depth == resources_.limits.max_nesting) return nullptr;
    const Body* body = BodyOf(*callee, model_);
    return body != nullptr && std::ssize(body->arguments) == node.input_count() ? body : nullptr;
  }

  void Count(const Node& node, Shapes& shapes) {
    const bool runs_functions = HasTrait(node, kCallsFunctions);
    const bool only_hands_on =
        HasTrait(node, kPassesInput | kReshapes | kControlFlow) || node.op() == Op::kIdentityN;
    // Sizes and flags are no activations.
    const bool is_activation = IsFloating(node.output_type()) || HasTrait(node, kQuantizes);
    if (!runs_functions && (only_hands_on || node.fed() || !is_activation)) return;
    const int ports = HasTrait(node, kBatchNorm | kQuantizes)
                          ? 1
                          : std::min(node.output_count().value_or(1), 1024);
    int64_t bytes = 0;
    for (int port = 0; port < ports; ++port) {
      const auto width = static_cast<int64_t>(SizeOf(node.output_type(port)));
      bytes = AddSizes(bytes, MultiplySizes(ElementsOf(shapes.Of(node.output(port))), width));
    }
    const int64_t products = MultiplyAdds(shapes.OperandsOf(node), shapes.Of(node.output()));
    if (runs_functions || bytes < 0 || products < 0) {
      estimate_.set_nodes_left_out(estimate_.nodes_left_out() + 1);
      return;
    }
    estimate_.set_activation_bytes(estimate_.activation_bytes() + bytes);
    estimate_.set_multiply_adds(estimate_.multiply_adds() + products);
  }

  const Model& model_;
  const Resources& resources_;
  v1::WorkEstimate estimate_;
  size_t nodes_ = 0;
};

}  // namespace

std::optional<v1::WorkEstimate> EstimateWork(const Model& model, const Resources& resources) {
  return Estimator(model, resources).Run();
}

}  // namespace graphfold
