#include "passes/transforms/simplify/uniform_values.h"

#include <algorithm>
#include <vector>

#include "passes/analysis/patterns.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

using enum Op;

// A longer constant is not searched for being uniform.
constexpr int64_t kLongestConstant = 4096;
// The ops in a row that a search looks through. Alpha dropout has the most, with six.
constexpr int kDeepest = 8;

bool IsNumeric(DType dtype) {
  return IsFloating(dtype) || IsInteger(dtype) || dtype == DType::kBool;
}

bool HandsOnElements(const Node& node) {
  return HasTrait(node, kPassesInput) || IsOneOf(node, {kEnter, kSwitch});
}

// The value that `sizes` are the shape of.
std::optional<Value> MeasuredBy(Value sizes) {
  const Node* shape = NodeOf(sizes, kShape);
  return shape == nullptr ? std::nullopt : std::optional(shape->input(0));
}

// The number that does nothing to the other operand.
std::optional<double> NeutralElement(const Node& node) {
  if (node.op() == kMul || HasTrait(node, kDivides)) return 1;
  if (HasTrait(node, kAdds) || node.op() == kSub) return 0;
  return std::nullopt;
}

// NOLINTBEGIN(misc-no-recursion): bounded by kDeepest.
class Search {
 public:
  explicit Search(PassContext& context) : context_(context) {}

  std::optional<UniformValue> Find(Value value, int depth) {
    const Node& node = *value.node;
    if (depth > kDeepest || node.opaque() || !IsNumeric(value.dtype())) return std::nullopt;
    if (context_.constants().IsConstant(value)) return OfConstant(value);
    if (IsOneOf(node, {kZerosLike, kOnesLike}))
      return UniformValue{Scalar(value.dtype(), node.op() == kOnesLike), false, node.input(0)};
    if (HandsOnElements(node)) return Find(node.input(0), depth + 1);
    if (node.op() == kFill) {
      const std::optional<UniformValue> filler = Find(node.input(1), depth + 1);
      if (!filler) return std::nullopt;
      return UniformValue{filler->element, false, MeasuredBy(node.input(0))};
    }
    if (std::optional<UniformValue> mask = OfMask(node, depth)) return mask;
    return OfElementwise(node, depth);
  }

 private:
  static Tensor Scalar(DType dtype, bool is_one) {
    return IsFloating(dtype) ? Tensor::OfDoubles(dtype, {}, {is_one ? 1.0 : 0.0})
                             : Tensor::OfInts(dtype, {}, {is_one ? 1 : 0});
  }

  std::optional<UniformValue> OfConstant(Value value) {
    const int64_t count = ElementCount(context_.constants().Describe(value)->shape).value_or(0);
    if (count < 1 || count > kLongestConstant) return std::nullopt;
    const std::optional<Tensor> tensor = context_.constants().TensorOf(value);
    if (!tensor) return std::nullopt;
    const absl::string_view bytes = tensor->bytes().view();
    const size_t width = SizeOf(tensor->dtype());
    if (bytes.substr(width) != bytes.substr(0, bytes.size() - width)) return std::nullopt;
    const SharedBytes first = tensor->bytes().Share(bytes.substr(0, width));
    return UniformValue{*Tensor::View(tensor->dtype(), {}, first), tensor->rank() == 0};
  }

  bool IsScalar(Value value, double number, int depth) {
    const std::optional<UniformValue> uniform = Find(value, depth + 1);
    return uniform && uniform->is_scalar && uniform->number() == number;
  }

  // The op that draws `value` from [0, 1), behind any `* 1` and `+ 0`; or null.
  const Node* DrawOf(Value value, int depth) {
    for (; depth <= kDeepest && !value.node->opaque(); ++depth) {
      const Node& node = *value.node;
      if (HasTrait(node, kDrawsUniform)) return &node;
      const std::optional<double> neutral = NeutralElement(node);
      if (!HandsOnElements(node) && !(neutral && IsScalar(node.input(1), *neutral, depth))) break;
      value = node.input(0);
    }
    return nullptr;
  }

  // u >= 0, u < 0, u < 1 and Floor(1 + u). A draw u has no more bits than fit behind the point of
  // 1, so that sum stays below 2.
  std::optional<UniformValue> OfMask(const Node& node, int depth) {
    const auto mask = [&](const Node& draw, bool is_one) {
      return UniformValue{Scalar(node.output_type(), is_one), false, MeasuredBy(draw.input(0)),
                          &draw};
    };
    if (IsOneOf(node, {kGreaterEqual, kLess})) {
      const Node* draw = DrawOf(node.input(0), depth + 1);
      if (draw == nullptr) return std::nullopt;
      if (IsScalar(node.input(1), 0, depth)) return mask(*draw, node.op() == kGreaterEqual);
      if (IsScalar(node.input(1), 1, depth)) return mask(*draw, node.op() == kLess);
    }
    if (node.op() != kFloor || !IsSum(*node.input(0).node) || node.input(0).node->opaque())
      return std::nullopt;
    for (const auto& [noise, keep] : BothOrders(*node.input(0).node)) {
      const Node* draw = DrawOf(noise, depth + 1);
      if (draw != nullptr && IsScalar(keep, 1, depth)) return mask(*draw, true);
    }
    return std::nullopt;
  }

  std::optional<UniformValue> OfElementwise(const Node& node, int depth) {
    if (!HasTrait(node, kElementwise) || RecordOf(node.op()).evaluate == nullptr ||
        node.input_count() > 3) {
      return std::nullopt;
    }
    std::vector<Tensor> elements;
    std::vector<UniformValue> arrays;
    for (const Input& input : node.inputs()) {
      const std::optional<UniformValue> operand = Find(input, depth + 1);
      if (!operand) return std::nullopt;
      elements.push_back(operand->element);
      if (!operand->is_scalar) arrays.push_back(*operand);
    }
    const std::vector<Tensor> results =
        Evaluate(node, elements, sizeof(double), context_.resources());
    if (results.empty()) return std::nullopt;
    UniformValue result = {results[0], arrays.empty()};
    if (arrays.size() == 1) result.shaped_like = arrays[0].shaped_like;
    for (const UniformValue& array : arrays) {
      if (array.draw != nullptr) result.draw = array.draw;
    }
    return result;
  }

  PassContext& context_;
};
// NOLINTEND(misc-no-recursion)

bool Broadcasts(Value operand, Value kept, PassContext& context) {
  const PartialShape shape = context.shapes().Of(kept);
  return !SymbolicallyEqual(BroadcastSymbolically(shape, context.shapes().Of(operand)), shape);
}

// `value` behind a scaling by one number, which keeps its shape.
Value Unscaled(Value value, Constants& constants) {
  const Node& node = *value.node;
  const bool scales = node.op() == kMul || HasTrait(node, kDivides);
  return scales && !node.opaque() && ScalarOf(node.input(1), constants) ? node.input(0) : value;
}

bool KeepsShape(const UniformValue& uniform, Value operand, Value kept, PassContext& context) {
  return uniform.is_scalar || uniform.shaped_like == kept ||
         uniform.shaped_like == Unscaled(kept, context.constants()) ||
         !Broadcasts(operand, kept, context);
}

std::optional<DecisiveInput> ChosenInput(const Node& select, PassContext& context) {
  const std::optional<UniformValue> condition = UniformValue::Of(select.input(0), context);
  if (!condition) return std::nullopt;
  const int slot = condition->number() != 0 ? 1 : 2;
  const Value kept = select.input(slot);
  const Value other = select.input(3 - slot);
  const bool keeps_shape =
      select.op() == kSelect ||
      (KeepsShape(*condition, select.input(0), kept, context) &&
       (context.shapes().RankOf(other) == 0 || !Broadcasts(other, kept, context)));
  if (!keeps_shape || !MayReadInstead(select, 0, kept, context) ||
      !MayReadInstead(select, 3 - slot, kept, context)) {
    return std::nullopt;
  }
  return DecisiveInput{slot, *condition};
}

}  // namespace

std::optional<UniformValue> UniformValue::Of(Value value, PassContext& context) {
  return Search(context).Find(value, 0);
}

double UniformValue::number() const {
  return IsFloating(element.dtype()) ? element.DoubleAt(0) : static_cast<double>(element.IntAt(0));
}

std::optional<DecisiveInput> DecisiveInput::Of(const Node& node, PassContext& context) {
  if (node.opaque()) return std::nullopt;
  if (HasTrait(node, kChooses)) return ChosenInput(node, context);
  for (int slot = 0; slot < (HasTrait(node, kCommutative) ? 2 : 1); ++slot) {
    const Value operand = node.input(1 - slot);
    const std::optional<UniformValue> uniform = UniformValue::Of(operand, context);
    if (!uniform || uniform->number() != NeutralElement(node)) continue;
    if (!KeepsShape(*uniform, operand, node.input(slot), context)) continue;
    if (MayReadInstead(node, 1 - slot, node.input(slot), context))
      return DecisiveInput{slot, *uniform};
  }
  return std::nullopt;
}

}  // namespace graphfold
