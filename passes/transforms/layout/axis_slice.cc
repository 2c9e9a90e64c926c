#include "passes/transforms/layout/axis_slice.h"

#include <bit>

#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

// The masks of a StridedSlice have a bit for each axis.
constexpr int kHighestRank = 30;

bool IsShort(int64_t bound) { return bound > INT32_MIN && bound < INT32_MAX; }

std::optional<AxisSlice> OfGather(const Node& gather, int rank, Constants& constants) {
  const std::optional<Ints> index = constants.IntsOf(gather.input(1));
  const std::optional<Ints> axis = constants.IntsOf(gather.input(2));
  if (!index || !axis || axis->size() != 1 || gather.IntAttr("batch_dims") != 0)
    return std::nullopt;
  if (!constants.Describe(gather.input(1))->shape.empty()) return std::nullopt;
  const std::optional<int> place = AxisIndex(axis->front(), rank);
  if (!place || index->front() < 0 || !IsShort(index->front())) return std::nullopt;
  return AxisSlice{.axis = *place, .begin = index->front(), .drops_axis = true};
}

std::optional<AxisSlice> OfStridedSlice(const Node& node, int rank, Constants& constants) {
  const std::optional<Ints> begin = constants.IntsOf(node.input(1));
  const std::optional<Ints> end = constants.IntsOf(node.input(2));
  if (!begin || !end || begin->size() != end->size() || std::ssize(*begin) > rank)
    return std::nullopt;
  const auto mask = [&](absl::string_view name) -> uint64_t {
    return node.IntAttr(name).value_or(0);
  };
  if (constants.IntsOf(node.input(3)) != Ints(begin->size(), 1) || mask("new_axis_mask") != 0 ||
      std::popcount(mask("ellipsis_mask")) > 1) {
    return std::nullopt;
  }
  std::optional<AxisSlice> found;
  int skipped = 0;
  for (int i = 0; i < std::ssize(*begin); ++i) {
    const auto has = [&](absl::string_view name) { return (mask(name) >> i & 1) != 0; };
    if (has("ellipsis_mask")) {
      skipped = rank - static_cast<int>(begin->size());
      continue;
    }
    AxisSlice slice = {i + skipped, (*begin)[i], std::nullopt, has("shrink_axis_mask")};
    if (!slice.drops_axis && has("begin_mask")) slice.begin = 0;
    if (!slice.drops_axis && !has("end_mask")) slice.end = (*end)[i];
    if (!slice.drops_axis && slice.begin == 0 && !slice.end) continue;
    if (found || !IsShort(slice.begin) || !IsShort(slice.end.value_or(0))) return std::nullopt;
    found = slice;
  }
  return found;
}

}  // namespace

std::optional<AxisSlice> AxisSlice::Of(const Node& node, int rank, Constants& constants) {
  if (node.opaque() || rank > kHighestRank) return std::nullopt;
  return node.op() == Op::kGatherV2 ? OfGather(node, rank, constants)
                                    : OfStridedSlice(node, rank, constants);
}

Operation AxisSlice::AsOperation(Value value, int of_axis, const Node& reader, Value sibling,
                                 PassContext& context) const {
  const auto bounds = [&](absl::string_view suffix, int64_t elsewhere, int64_t there) {
    Ints values(of_axis + 1, elsewhere);
    values.back() = there;
    return AddConstantBeside(reader, sibling, suffix, IntVector(values), context);
  };
  Operation slice = Typed(Op::kStridedSlice, value.dtype(),
                          {value, bounds("/begin", 0, begin),
                           bounds("/end", 0, end.value_or(begin + 1)), bounds("/strides", 1, 1)});
  const int64_t bit = int64_t{1} << of_axis;
  const bool is_open = !drops_axis && !end;
  slice.attrs.insert(slice.attrs.end(),
                     {{"Index", AttrValue::Type(DType::kInt32)},
                      {"begin_mask", AttrValue::Int(bit - 1)},
                      {"end_mask", AttrValue::Int(is_open ? 2 * bit - 1 : bit - 1)},
                      {"ellipsis_mask", AttrValue::Int(0)},
                      {"new_axis_mask", AttrValue::Int(0)},
                      {"shrink_axis_mask", AttrValue::Int(drops_axis ? bit : 0)}});
  return slice;
}

Operation Measure(Value value, DType dtype) {
  Operation measure = Typed(Op::kShape, value.dtype(), {value});
  measure.attrs.push_back({"out_type", AttrValue::Type(dtype)});
  return measure;
}

}  // namespace graphfold
