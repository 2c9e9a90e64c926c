#include "passes/ops/shape_facts.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "absl/strings/match.h"

namespace graphfold {
namespace {

std::optional<std::vector<bool>> Marked(absl::Span<const int64_t> axes, size_t rank) {
  std::vector<bool> marked(rank);
  for (const int64_t axis : axes) {
    const std::optional<int> index = AxisIndex(axis, std::ssize(marked));
    if (!index) return std::nullopt;
    marked[*index] = true;
  }
  return marked;
}

}  // namespace

ShapeFacts ShapeFacts::OfConstant(const Shape& shape, std::optional<Ints> ints) {
  ShapeFacts facts{.shape = shape, .ints = std::move(ints)};
  if (facts.ints && shape.size() <= 1) {
    facts.sizes.emplace();
    for (const int64_t value : *facts.ints) facts.sizes->push_back(std::max(value, kUnknownSize));
  }
  return facts;
}

Shape Operands::Ranked(int slot, size_t rank) const {
  return shape(slot) && shape(slot)->size() == rank ? *shape(slot) : Shape(rank, kUnknownSize);
}

std::optional<int> Operands::Axis(int slot, int64_t rank) const {
  return ints(slot) && ints(slot)->size() == 1 ? AxisIndex(ints(slot)->front(), rank)
                                               : std::nullopt;
}

OutputFacts SameShape(const Operands& in) { return {{in.shape(0)}}; }

PartialShape SpelledShape(const Operands& in, int slot) {
  if (in.sizes(slot)) return in.sizes(slot);
  const int64_t rank = in.Ranked(slot, 1)[0];
  return rank < 0 || rank > kLongestInts ? PartialShape() : Shape(rank, kUnknownSize);
}

PartialShape ShapeAttr(const Node& node, absl::string_view name) {
  const AttrValue* attr = node.attr(name);
  if (attr == nullptr || attr->AsShape() == nullptr || !*attr->AsShape()) return std::nullopt;
  Shape shape = **attr->AsShape();
  for (int64_t& size : shape) size = std::max(size, kUnknownSize);
  return shape;
}

PartialShape WithAxis(PartialShape shape, std::optional<int> axis, int64_t size) {
  if (!axis) return std::nullopt;
  shape->insert(shape->begin() + *axis, size);
  return shape;
}

std::optional<Shape> SizesAs(DType dtype, std::optional<Shape> sizes) {
  if (!sizes || (dtype != DType::kInt32 && dtype != DType::kInt64)) return std::nullopt;
  for (int64_t& size : *sizes) {
    if (dtype == DType::kInt32 && size > std::numeric_limits<int32_t>::max()) size = kUnknownSize;
  }
  return sizes;
}

std::vector<int> SameAxes(size_t rank) {
  std::vector<int> axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

bool HasChannelsFirst(const Node& node) {
  return absl::StartsWith(node.StringAttr("data_format").value_or(""), "NC");
}

std::optional<std::pair<int64_t, int64_t>> SamePadding(int64_t size, int64_t window,
                                                       int64_t stride) {
  if (window < 1 || stride < 1 || (stride > 1 && size < 1)) return std::nullopt;
  const int64_t rest = stride == 1 ? 0 : (size - 1) % stride;
  const int64_t total = std::max<int64_t>(window - 1 - rest, 0);
  return std::pair(total / 2, total - total / 2);
}

std::optional<std::vector<bool>> ReducedAxes(const Operands& in) {
  return in.shape(0) && in.ints(1) ? Marked(*in.ints(1), in.shape(0)->size()) : std::nullopt;
}

std::optional<std::vector<bool>> SqueezedAxes(const Operands& in) {
  const absl::Span<const int64_t> axes = in.node.IntsAttr("squeeze_dims");
  if (in.shape(0) && !axes.empty()) return Marked(axes, in.shape(0)->size());
  if (!IsFullyKnown(in.shape(0))) return std::nullopt;
  std::vector<bool> ones;
  for (const int64_t size : *in.shape(0)) ones.push_back(size == 1);
  return ones;
}

}  // namespace graphfold
