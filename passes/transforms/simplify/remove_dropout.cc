#include <algorithm>
#include <optional>

#include "passes/base/status_macros.h"
#include "passes/rewrite/identities.h"
#include "passes/rewrite/rules.h"
#include "passes/transforms/simplify/matching.h"

// A dropout that keeps everything, as TensorFlow has spelled it over the years, with u in [0, 1):
//   x / 1 * Floor(1 + u)        x * 1 * Cast(u >= 0)        SelectV2(u >= 0, x * 1, 0)
namespace graphfold {
namespace {

class Dropout {
 public:
  explicit Dropout(PassContext& context) : context_(context) {}

  bool Equals(Value value, double number) {
    return ScalarOf(value, context_.constants()) == number;
  }

  // Looks behind `* 1`, `/ 1` and, for `adds_zero`, `+ 0`.
  Value Unscaled(Value value, bool adds_zero = false) {
    const Node* sum = NodeOf(value, Op::kAdd) != nullptr ? value.node : NodeOf(value, Op::kAddV2);
    if (adds_zero && sum != nullptr && Equals(sum->input(1), 0)) value = sum->input(0);
    for (const Op op : {Op::kMul, Op::kRealDiv, Op::kDiv}) {
      if (NodeOf(value, op) != nullptr && Equals(value.node->input(1), 1))
        return value.node->input(0);
    }
    return value;
  }

  bool IsDraw(Value value) {
    const Value source = Unscaled(value, /*adds_zero=*/true);
    return HasTrait(*source.node, kDrawsUniform) && !source.node->opaque();
  }

  bool IsAllTrue(Value mask) {
    const Node* test = NodeOf(mask, Op::kGreaterEqual);
    return test != nullptr && Equals(test->input(1), 0) && IsDraw(test->input(0));
  }

  // A draw has no more bits than fit behind the point of 1, so the sum stays below 2.
  bool IsAllOnes(Value mask) {
    if (const Node* cast = NodeOf(mask, Op::kCast)) return IsAllTrue(cast->input(0));
    if (NodeOf(mask, Op::kFloor) == nullptr) return false;
    const Value sum = mask.node->input(0);
    return (NodeOf(sum, Op::kAdd) != nullptr || NodeOf(sum, Op::kAddV2) != nullptr) &&
           Equals(sum.node->input(0), 1) && IsDraw(sum.node->input(1));
  }

  bool Remove(const Node& dropout, Value scaled, Value mask) {
    Shapes& shapes = context_.shapes();
    const PartialShape shape = shapes.Of(scaled);
    if (dropout.opaque() ||
        !SymbolicallyEqual(BroadcastSymbolically(shape, shapes.Of(mask)), shape))
      return false;
    // The mask may be all that holds the result in a branch or in a loop's body, or makes
    // something else run.
    const Value kept = Unscaled(scaled);
    if (IsEnter(kept.node->op())) return false;
    const ControlFlow& flow = context_.control_flow();
    for (const int guard : {kInControlFlow, kWritesState}) {
      if (flow.HasGuard(dropout, guard) && !flow.HasGuard(*kept.node, guard)) return false;
    }
    Forward(dropout, kept, dropout.output_type(), context_.rewriter());
    return true;
  }

 private:
  PassContext& context_;
};

// x * 1 * ones => x
bool RemoveMultiplyingDropout(const Node& product, PassContext& context) {
  Dropout dropout(context);
  return dropout.IsAllOnes(product.input(1)) &&
         dropout.Remove(product, product.input(0), product.input(1));
}

// SelectV2(trues, x * 1, 0) => x
bool RemoveSelectingDropout(const Node& select, PassContext& context) {
  Dropout dropout(context);
  return dropout.IsAllTrue(select.input(0)) && dropout.Equals(select.input(2), 0) &&
         dropout.Remove(select, select.input(1), select.input(0));
}

}  // namespace

absl::Status RemoveDropout(PassContext& context) {
  if (!HasTrait(context.graph(), kDrawsUniform)) return absl::OkStatus();
  return ApplyRules({{"remove_dropout", {Op::kMul}, RemoveMultiplyingDropout},
                     {"remove_dropout", {Op::kSelectV2}, RemoveSelectingDropout}},
                    context);
}

}  // namespace graphfold
