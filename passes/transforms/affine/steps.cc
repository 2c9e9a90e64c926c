#include "passes/transforms/affine/steps.h"

#include <algorithm>
#include <utility>

#include "passes/analysis/batch_norm.h"
#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

// Longer chains fold piece by piece. This bounds the search for a piece that can.
constexpr size_t kLongestChain = 32;

OrRefusal<Step> BatchNormStep(const Node& node, Constants& constants) {
  const OrRefusal<BatchNorm> view = InferenceBatchNorm(node);
  if (!view.ok()) return view.refusal();
  OrRefusal<ScaleAndShift> terms = ScaleAndShiftOf(*view, constants);
  if (!terms.ok()) return terms.refusal();
  return Step{.node = &node,
              .affine = {std::move(terms->scale), std::move(terms->shift),
                         view->channel_axis - view->rank, view->rank},
              .input_dtype = view->dtype,
              .dtype = view->dtype,
              .anchors = std::move(terms->anchors),
              .is_batch_norm = true,
              .statistics = terms->lineage.source};
}

// The axis, from the end, along which a constant of this shape varies; nothing if several.
std::optional<int> VaryingAxis(const Shape& shape) {
  const auto varies = [](int64_t size) { return size != 1; };
  const auto axis = std::ranges::find_if(shape, varies);
  if (axis == shape.end()) return -1;
  if (*axis < 1 || *axis > kMostChannels || std::any_of(axis + 1, shape.end(), varies))
    return std::nullopt;
  return axis - shape.end();
}

// One value for each index of one axis, if `tensor` only repeats those along the others.
std::optional<Tensor> WithoutRepeats(const Tensor& tensor) {
  int64_t inner = 1;
  for (int axis = tensor.rank() - 1; axis >= 0; inner *= tensor.shape()[axis--]) {
    const int64_t size = tensor.shape()[axis];
    int64_t i = 0;
    while (i < tensor.size() && tensor.DoubleAt(i) == tensor.DoubleAt(i / inner % size * inner))
      ++i;
    if (i < tensor.size()) continue;
    std::vector<double> values;
    for (int64_t index = 0; index < size; ++index) values.push_back(tensor.DoubleAt(index * inner));
    if (std::ranges::count(values, values[0]) == size) values.resize(1);
    Shape shape(tensor.rank(), 1);
    shape[axis] = std::ssize(values);
    return Tensor::OfDoubles(tensor.dtype(), shape, values);
  }
  return std::nullopt;
}

// The constant of `step`, with at most one axis above 1.
OrRefusal<Tensor> PerChannelTerms(const ConstantValue& constant, const Step& step,
                                  PassContext& context) {
  const Shape& shape = constant.stored.shape();
  const Refusal not_per_channel{Reason::kNotPerChannel, step.input().node};
  const bool is_vector = VaryingAxis(shape).has_value();
  if (!is_vector) {
    // The repeats can go only if they do not broadcast the input.
    const int64_t count = ElementCount(shape).value_or(0);
    const PartialShape input = context.shapes().Of(step.input());
    if (count == 0 || count > kMostChannels ||
        !SymbolicallyEqual(BroadcastSymbolically(input, shape), input)) {
      return not_per_channel;
    }
  }
  std::optional<Tensor> tensor = context.constants().Load(constant);
  if (!tensor) return Refusal{Reason::kTooLarge, step.node};
  if (!is_vector) tensor = WithoutRepeats(*tensor);
  if (!tensor) return not_per_channel;
  return *std::move(tensor);
}

void SetTerms(Op op, int data_slot, std::vector<double> values, Affine& affine) {
  affine = affine.Spread(std::ssize(values));
  const bool divides = HasTrait(op, kDivides);
  if (divides) std::ranges::transform(values, values.begin(), [](double c) { return 1 / c; });
  if (op == Op::kSub && data_slot == 0)
    std::ranges::transform(values, values.begin(), std::negate());
  if (op == Op::kSub && data_slot == 1) std::ranges::fill(affine.scale, -1);
  (divides || op == Op::kMul ? affine.scale : affine.shift) = std::move(values);
}

std::optional<OrRefusal<Step>> ArithmeticStep(Step step, bool either_side, PassContext& context) {
  const Node& node = *step.node;
  Constants& constants = context.constants();
  if (either_side && !constants.IsConstant(node.input(1))) step.data_slot = 1;
  if (constants.IsConstant(step.input())) return std::nullopt;
  std::optional<ConstantValue> constant = constants.Find(node.input(1 - step.data_slot));
  if (!constant || constant->stored.dtype() != step.dtype) return std::nullopt;
  const OrRefusal<Tensor> tensor = PerChannelTerms(*constant, step, context);
  if (!tensor.ok()) return tensor.refusal();
  step.affine.axis = *VaryingAxis(tensor->shape());
  step.affine.rank = tensor->rank();
  if (HasChannelsFirst(node)) {
    const std::optional<int> rank = context.shapes().RankOf(step.input());
    if (!rank) return Refusal{Reason::kShapeUnknown, step.input().node};
    // Versions of TensorFlow disagree on the channel axis of a BiasAdd of rank 3.
    if (*rank != 2 && *rank != 4 && *rank != 5) return std::nullopt;
    step.affine.axis = 1 - *rank;
    step.affine.rank = *rank;
  }
  std::vector<double> values = *tensor->Doubles();
  for (double& value : values) value = FlushDenormal(step.dtype, value);
  SetTerms(node.op(), step.data_slot, std::move(values), step.affine);
  if (RoundsItsInput(step.affine, step.dtype)) return Refusal{Reason::kPrecisionLoss, &node};
  if (!step.affine.finite()) return Refusal{Reason::kNotFinite, &node};
  step.anchors = std::move(constant->anchors);
  step.is_batch_norm = constant->stored.lineage().has_root && ScalesByInverseRoot(node, constants);
  step.statistics = constant->stored.lineage().source;
  return step;
}

bool ReadsElements(const Link& use, Value value) {
  return use.node->input(use.slot) == value && !HasTrait(*use.node, kMeasuresShape);
}

bool Holds(DType wide, DType narrow) { return wide == narrow || SizeOf(wide) > SizeOf(narrow); }

// How many steps of `chain` come before a large shift that a later step takes away again.
size_t StepsBeforeCancellation(const Chain& chain, DType dtype) {
  const auto shifts_far = [dtype](const Step& step) { return HasLargeShift(step.affine, dtype); };
  const size_t first = std::ranges::find_if(chain, shifts_far) - chain.begin();
  if (first == chain.size()) return chain.size();
  Affine so_far = chain.front().affine;
  for (size_t i = 1; i < chain.size(); ++i) {
    if (CancelsLargeShift(so_far, chain[i].affine, dtype)) return std::min(first, i);
    so_far = *so_far.Then(chain[i].affine);
  }
  return chain.size();
}

}  // namespace

std::optional<OrRefusal<Step>> StepOf(const Node& node, const FoldScope& scope,
                                      PassContext& context) {
  using enum Op;
  if (!scope.steps.Has(node.op())) return std::nullopt;
  if (HasTrait(node, kBatchNorm)) return BatchNormStep(node, context.constants());
  if (!HasTrait(node, kAffine) && node.op() != kIdentity && node.op() != kCast) return std::nullopt;
  const bool either_side = HasTrait(node, kCommutative) || node.op() == kSub;
  Step step{.node = &node, .dtype = node.output_type()};
  step.input_dtype =
      node.op() == kCast ? node.TypeAttr("SrcT").value_or(DType::kInvalid) : step.dtype;
  if (!IsFloating(step.dtype) || !IsFloating(step.input_dtype)) return std::nullopt;
  if (node.opaque()) return Refusal{Reason::kValueFed, &node};
  if (node.input_count() == 2) return ArithmeticStep(std::move(step), either_side, context);
  if (context.constants().IsConstant(step.input())) return std::nullopt;
  if (node.op() == kNeg) step.affine.scale = {-1};
  return step;
}

std::vector<Link> ValueReaders(Value value) {
  std::vector<Link> readers;
  for (const Link& use : value.node->uses()) {
    if (ReadsElements(use, value)) readers.push_back(use);
  }
  return readers;
}

std::optional<Refusal> ChangeRefusal(Value value, const Node& reader) {
  const Node& node = *value.node;
  if (node.opaque()) return Refusal{Reason::kValueFed, &node};
  if (node.requested(value.port)) return Refusal{Reason::kValueRequested, &node};
  bool seen = false;
  for (const Link& use : node.uses()) {
    if (!ReadsElements(use, value)) continue;
    if (use.node != &reader || std::exchange(seen, true))
      return Refusal{Reason::kValueShared, use.node};
  }
  return std::nullopt;
}

Chain ChainFrom(Step first, const FoldScope& scope, PassContext& context) {
  const DType base = first.input_dtype;
  Chain chain;
  // Only the axis matters here, so the first step that has one stands for all.
  std::optional<std::pair<int, int64_t>> axis;
  for (std::optional<OrRefusal<Step>> next = std::move(first); next && next->ok();) {
    const Affine& affine = (*next)->affine;
    if (!Holds((*next)->dtype, base) || chain.size() == kLongestChain) break;
    if (!chain.empty() && (*next)->input() != chain.back().node->output()) break;
    if (!affine.uniform()) {
      if (axis && *axis != std::pair(affine.axis, affine.size())) break;
      axis = {affine.axis, affine.size()};
    }
    const Step& step = chain.emplace_back(std::move(**next));
    const std::vector<Link> readers = ValueReaders(step.node->output());
    // Even a reader of its shape would notice if a value changed its type.
    if (readers.size() != 1 || step.node->pinned() ||
        (step.dtype != base && step.node->uses().size() > 1))
      break;
    next = StepOf(*readers[0].node, scope, context);
  }
  chain.resize(StepsBeforeCancellation(chain, base));
  while (!chain.empty() &&
         (chain.back().dtype != base || chain.back().node->op() == Op::kIdentity)) {
    chain.pop_back();
  }
  return chain;
}

Affine Composed(absl::Span<const Step> steps) {
  Affine affine = steps.front().affine;
  for (const Step& step : steps.subspan(1)) affine = *affine.Then(step.affine);
  return affine;
}

}  // namespace graphfold
