#include <algorithm>
#include <optional>

#include "passes/analysis/guards.h"
#include "passes/analysis/pass_context.h"
#include "passes/base/status_macros.h"
#include "passes/graph/identities.h"

// A dropout that keeps everything, as TensorFlow has spelled it over the years, with u in [0, 1):
//   x / 1 * Floor(1 + u)        x * 1 * Cast(u >= 0)        SelectV2(u >= 0, x * 1, 0)
namespace graphfold {
namespace {

constexpr Op kDraws[] = {Op::kRandomUniform, Op::kStatelessRandomUniform,
                         Op::kStatelessRandomUniformV2};

class DropoutRemover {
 public:
  explicit DropoutRemover(PassContext& context) : context_(context), guards_(context.graph()) {}

  absl::Status Run() {
    for (const Node* node : context_.graph().ProducersFirst()) {
      if (node->erased() || node->opaque()) continue;
      GF_RETURN_IF_ERROR(context_.CheckCancelled());
      if (node->op() == Op::kSelectV2) {
        if (IsAllTrue(node->input(0)) && Equals(node->input(2), 0))
          Remove(*node, node->input(1), node->input(0));
      } else if (node->op() == Op::kMul && IsAllOnes(node->input(1))) {
        Remove(*node, node->input(0), node->input(1));
      }
    }
    return absl::OkStatus();
  }

 private:
  // Null unless `value` is always what an op of this kind computes.
  static const Node* As(Op op, Value value) {
    return value.node->op() == op && !value.node->opaque() ? value.node : nullptr;
  }

  bool Equals(Value value, double number) {
    const std::optional<ConstantFacts> facts = context_.constants().Describe(value);
    if (!facts || !facts->shape.empty() || !IsFloating(facts->dtype)) return false;
    const std::optional<Tensor> tensor = context_.constants().TensorOf(value);
    return tensor && tensor->DoubleAt(0) == number;
  }

  // Looks behind `* 1`, `/ 1` and, for `adds_zero`, `+ 0`.
  Value Unscaled(Value value, bool adds_zero = false) {
    const Node* sum = As(Op::kAdd, value) != nullptr ? value.node : As(Op::kAddV2, value);
    if (adds_zero && sum != nullptr && Equals(sum->input(1), 0)) value = sum->input(0);
    for (const Op op : {Op::kMul, Op::kRealDiv, Op::kDiv}) {
      if (As(op, value) != nullptr && Equals(value.node->input(1), 1)) return value.node->input(0);
    }
    return value;
  }

  bool IsDraw(Value value) {
    const Value source = Unscaled(value, /*adds_zero=*/true);
    return std::ranges::any_of(kDraws, [&](Op op) { return As(op, source) != nullptr; });
  }

  bool IsAllTrue(Value mask) {
    const Node* test = As(Op::kGreaterEqual, mask);
    return test != nullptr && Equals(test->input(1), 0) && IsDraw(test->input(0));
  }

  // A draw has no more bits than fit behind the point of 1, so the sum stays below 2.
  bool IsAllOnes(Value mask) {
    if (const Node* cast = As(Op::kCast, mask)) return IsAllTrue(cast->input(0));
    if (As(Op::kFloor, mask) == nullptr) return false;
    const Value sum = mask.node->input(0);
    return (As(Op::kAdd, sum) != nullptr || As(Op::kAddV2, sum) != nullptr) &&
           Equals(sum.node->input(0), 1) && IsDraw(sum.node->input(1));
  }

  void Remove(const Node& dropout, Value scaled, Value mask) {
    Shapes& shapes = context_.shapes();
    if (!SymbolicallyEqual(BroadcastSymbolically(shapes.Of(scaled), shapes.Of(mask)),
                           shapes.Of(scaled))) {
      return;
    }
    // The mask may be all that holds the result in a branch or in a loop's body, or makes
    // something else run.
    const Value kept = Unscaled(scaled);
    if (IsEnter(kept.node->op())) return;
    for (const int guard : {kControlFlow, kWritesState}) {
      if (guards_.Has(dropout, guard) && !guards_.Has(*kept.node, guard)) return;
    }
    context_.rewriter().Begin("remove_dropout", dropout);
    Forward(dropout, kept, dropout.output_type(), context_.rewriter());
    context_.rewriter().EraseOrphans();
  }

  PassContext& context_;
  const Guards guards_;
};

}  // namespace

absl::Status RemoveDropout(PassContext& context) {
  const auto is_present = [&](Op op) { return context.graph().Has(op); };
  return std::ranges::any_of(kDraws, is_present) ? DropoutRemover(context).Run() : absl::OkStatus();
}

}  // namespace graphfold
