// The ops of sparse features and their embeddings. Their shapes make much of the arithmetic on
// sizes around them constant.

#include "passes/ops/copying.h"
#include "passes/ops/families.h"

namespace graphfold {
namespace {

namespace shape {

PartialShape GatherNd(const Operands& in) {
  if (!in.shape(0) || !in.shape(1) || in.shape(1)->empty()) return std::nullopt;
  Shape shape = *in.shape(1);
  const int64_t indexed_axes = shape.back();
  if (indexed_axes < 0 || indexed_axes > std::ssize(*in.shape(0))) return std::nullopt;
  shape.pop_back();
  shape.insert(shape.end(), in.shape(0)->begin() + indexed_axes, in.shape(0)->end());
  return shape;
}

OutputFacts Unique(const Operands& in) { return {{Shape{kUnknownSize}}, {in.Ranked(0, 1)}}; }

PartialShape Segments(const Operands& in) {
  PartialShape shape = in.shape(0);
  if (!shape || shape->empty()) return std::nullopt;
  shape->front() = kUnknownSize;
  return shape;
}

OutputFacts Reshape(const Operands& in) {
  const int64_t rank = in.Ranked(2, 1)[0];
  return {{Shape{in.Ranked(0, 2)[0], rank}}, {Shape{rank}}};
}

OutputFacts FillEmptyRows(const Operands& in) {
  const Shape vector = {kUnknownSize};
  return {{Shape{kUnknownSize, in.Ranked(0, 2)[1]}}, {vector}, {vector}, {vector}};
}

}  // namespace shape

Tensors GatherNd(const Evaluation& op) {
  const Tensor& input = op.inputs[0];
  const Tensor& indices = op.inputs[1];
  const int64_t depth = indices.shape().back();
  if (!IsInteger(indices.dtype())) return {};
  for (int64_t i = 0; i < indices.size(); ++i) {
    if (indices.IntAt(i) < 0 || indices.IntAt(i) >= input.shape()[i % depth]) return {};
  }
  const Shape strides = StridesOf(input.shape());
  const int64_t length = *ElementCount(absl::MakeSpan(input.shape()).subspan(depth));
  int64_t position = 0;
  return CopyRuns(op, input, op.shapes[0], length, [&] {
    int64_t offset = 0;
    for (int64_t axis = 0; axis < depth; ++axis, ++position)
      offset += indices.IntAt(position) * strides[axis];
    return offset;
  });
}

}  // namespace

std::vector<OpRecord> SparseOps() {
  using enum Op;
  return {
      RunBy(GatherNd, {{kGatherNd}, 0, OneShape<shape::GatherNd>}),
      {{kUnique}, 0, shape::Unique},
      {{kSparseSegmentMean, kSparseSegmentSqrtN, kSparseSegmentSum}, 0, OneShape<shape::Segments>},
      {{kSparseReshape}, 0, shape::Reshape},
      {{kSparseFillEmptyRows}, 0, shape::FillEmptyRows},
      {{kSparseToDense}, 0, ShapeSpelledBy<1>},
  };
}

}  // namespace graphfold
