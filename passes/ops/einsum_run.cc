// Any Einsum is a batch of matrix products, once its operands are transposed. In "abc,cd->adb", a
// and b are the rows, c the terms and d the columns, and the product "abd" is then transposed.

#include "passes/ops/einsum_run.h"

#include <algorithm>
#include <map>
#include <optional>

#include "passes/kernels/products.h"
#include "passes/ops/copying.h"
#include "passes/ops/einsum.h"
#include "passes/ops/floats.h"

namespace graphfold::run {
namespace {

// A letter, or for an axis of the ellipsis its negative distance from the ellipsis's end.
using Labels = std::vector<int>;

struct Axis {
  int64_t size = 1;
  // In each operand; 0 where that lacks the axis, or is broadcast along it.
  int64_t strides[2] = {};
};
using Axes = std::map<int, Axis>;

std::optional<Labels> LabelsOf(absl::string_view term, int rank) {
  const auto dots = static_cast<int>(std::ranges::count(term, '.'));
  const int covered = rank - (static_cast<int>(term.size()) - dots);
  if (covered < 0 || (dots == 0 && covered > 0)) return std::nullopt;
  Labels labels;
  for (size_t i = 0; i < term.size(); ++i) {
    if (term[i] != '.') labels.push_back(static_cast<unsigned char>(term[i]));
    if (i != term.find('.')) continue;
    for (int axis = -covered; axis < 0; ++axis) labels.push_back(axis);
  }
  return labels;
}

std::optional<Axes> AxesOf(const EinsumLabels& equation, absl::Span<const Tensor> operands) {
  Axes axes;
  for (size_t slot = 0; slot < operands.size(); ++slot) {
    const Shape& shape = operands[slot].shape();
    const std::optional<Labels> labels = LabelsOf(equation.inputs[slot], operands[slot].rank());
    if (!labels) return std::nullopt;
    const Shape strides = StridesOf(shape);
    for (size_t i = 0; i < shape.size(); ++i) {
      Axis& axis = axes[(*labels)[i]];
      if (shape[i] == 1) continue;
      if (axis.size != 1 && axis.size != shape[i]) return std::nullopt;
      axis.size = shape[i];
      // A label that repeats takes a diagonal.
      axis.strides[slot] += strides[i];
    }
  }
  return axes;
}

// The labels by the part that they play in the product.
struct Roles {
  Roles(const Axes& axes, const Labels& output) {
    for (const int label : output) {
      const Axis& axis = axes.at(label);
      Labels& in_first = axis.strides[1] == 0 ? rows : batch;
      (axis.strides[0] == 0 ? columns : in_first).push_back(label);
    }
    for (const auto& [label, axis] : axes) {
      if (std::ranges::count(output, label) == 0) terms.push_back(label);
    }
  }

  Labels batch;
  Labels rows;
  Labels columns;
  Labels terms;
};

Labels Joined(Labels first, const Labels& second, const Labels& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

Shape SizesOf(const Axes& axes, const Labels& labels) {
  Shape sizes;
  for (const int label : labels) sizes.push_back(axes.at(label).size);
  return sizes;
}

// The view itself is the result if its elements lie in order already, as most weights do.
Tensors Arranged(const Evaluation& op, const Tensor& source, const StridedView& view) {
  if (BroadcastStrides(view.counts, view.counts.size()) != view.strides)
    return CopyView(op, source, view, view.counts);
  const absl::StatusOr<Tensor> same = Tensor::View(source.dtype(), view.counts, source.bytes());
  return same.ok() ? Tensors{*same} : Tensors();
}

}  // namespace

Tensors Einsum(const Evaluation& op) {
  const EinsumLabels equation = *EinsumLabels::Of(op.node());
  const auto has_floats = [](const Tensor& t) {
    return t.dtype() == DType::kFloat && t.size() > 0;
  };
  if (op.inputs.size() > 2 || !std::ranges::all_of(op.inputs, has_floats)) return {};
  const std::optional<Axes> axes = AxesOf(equation, op.inputs);
  const Labels output = *LabelsOf(equation.output, static_cast<int>(op.shapes[0].size()));
  const auto is_usable = [&](int label) {
    return axes->contains(label) && std::ranges::count(output, label) == 1;
  };
  if (!axes || !std::ranges::all_of(output, is_usable)) return {};
  const Roles roles(*axes, output);

  const auto arrange = [&](size_t slot, const Labels& labels) {
    StridedView view = {SizesOf(*axes, labels)};
    for (const int label : labels) view.strides.push_back(axes->at(label).strides[slot]);
    const Tensor one = Tensor::OfDoubles(DType::kFloat, {}, {1});
    return Arranged(op, slot < op.inputs.size() ? op.inputs[slot] : one, view);
  };
  const Tensors left = arrange(0, Joined(roles.batch, roles.rows, roles.terms));
  const Tensors right = arrange(1, Joined(roles.batch, roles.terms, roles.columns));
  if (left.empty() || right.empty()) return {};
  const auto count = [&](const Labels& labels) { return *ElementCount(SizesOf(*axes, labels)); };
  const ProductSizes sizes = {count(roles.rows), count(roles.terms), count(roles.columns)};
  const Labels computed = Joined(roles.batch, roles.rows, roles.columns);
  const Tensors product = MakeFloats(op, SizesOf(*axes, computed), [&](float* out) {
    const int64_t batch = count(roles.batch);
    for (int64_t i = 0; i < batch && op.resources.cancellation.Check().ok(); ++i) {
      const MatrixView a = {Element(left[0], i * sizes.rows * sizes.terms), sizes.terms};
      const MatrixView b = {Element(right[0], i * sizes.terms * sizes.columns), sizes.columns};
      MultiplyMatrices(sizes, a, b, out + i * sizes.rows * sizes.columns, op.resources);
    }
  });
  if (product.empty()) return {};

  const Shape strides = BroadcastStrides(product[0].shape(), computed.size());
  StridedView view = {SizesOf(*axes, output)};
  for (const int label : output)
    view.strides.push_back(strides[std::ranges::find(computed, label) - computed.begin()]);
  return Arranged(op, product[0], view);
}

}  // namespace graphfold::run
