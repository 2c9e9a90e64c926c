#include "passes/ops/slice_plan.h"

#include <algorithm>
#include <bit>

namespace graphfold {
namespace {

std::optional<SlicePlan> PlanSlice(const Shape& input, const Ints& begin, const Ints& size) {
  if (begin.size() != input.size()) return std::nullopt;
  SlicePlan plan{Shape(begin.begin(), begin.end()), Shape(input.size(), 1)};
  for (size_t i = 0; i < input.size(); ++i) {
    if (begin[i] < 0 || size[i] < -1) return std::nullopt;
    if (input[i] >= 0 && std::max<int64_t>(size[i], 0) > input[i] - begin[i]) return std::nullopt;
    const int64_t rest = input[i] >= 0 || begin[i] == 0 ? input[i] - begin[i] : kUnknownSize;
    plan.counts.push_back(size[i] >= 0 ? size[i] : rest);
  }
  plan.shape = plan.counts;
  return plan;
}

void Take(int64_t start, int64_t step, int64_t count, SlicePlan& plan) {
  plan.starts.push_back(start);
  plan.steps.push_back(count == 0 || count == 1 ? 1 : step);  // A huge step is never taken.
  plan.counts.push_back(count);
}

// Python's begin:end:step, where an absent bound is open.
void TakeRange(int64_t size, std::optional<int64_t> begin, std::optional<int64_t> end, int64_t step,
               SlicePlan& plan) {
  if (size < 0) {
    Take(0, step, !begin && !end && (step == 1 || step == -1) ? size : kUnknownSize, plan);
  } else {
    const int64_t low = step > 0 ? 0 : -1;
    const int64_t high = size + low;
    const auto bound = [&](int64_t at) { return std::clamp(at < 0 ? at + size : at, low, high); };
    const int64_t first = begin ? bound(*begin) : step > 0 ? low : high;
    const int64_t last = end ? bound(*end) : step > 0 ? high : low;
    const int64_t span = std::max<int64_t>(step > 0 ? last - first : first - last, 0);
    Take(first, step, span == 0 ? 0 : 1 + std::abs((span - 1) / step), plan);
  }
  plan.shape.push_back(plan.counts.back());
}

std::optional<SlicePlan> PlanStridedSlice(const Operands& in) {
  const Shape& input = *in.shape(0);
  const Ints& begin = *in.ints(1);
  if (!in.ints(3) || in.ints(3)->size() != begin.size() || begin.size() > 31) return std::nullopt;
  const auto mask = [&](absl::string_view name) -> uint64_t {
    return in.node.IntAttr(name).value_or(0) & ((1U << begin.size()) - 1);
  };
  const uint64_t ellipsis = mask("ellipsis_mask");
  const uint64_t new_axes = mask("new_axis_mask") & ~ellipsis;
  const int64_t skipped =
      std::ssize(input) - std::ssize(begin) + std::popcount(ellipsis | new_axes);
  if (std::popcount(ellipsis) > 1 || skipped < 0) return std::nullopt;
  SlicePlan plan;
  const auto take_skipped = [&] {
    for (int64_t i = 0; i < skipped; ++i) TakeRange(input[plan.starts.size()], {}, {}, 1, plan);
  };
  for (size_t i = 0; i < begin.size(); ++i) {
    const uint64_t bit = uint64_t{1} << i;
    const int64_t step = (*in.ints(3))[i];
    if ((ellipsis & bit) != 0) {
      take_skipped();
    } else if ((new_axes & bit) != 0) {
      plan.shape.push_back(1);
    } else if (const int64_t size = input[plan.starts.size()];
               (mask("shrink_axis_mask") & bit) != 0) {
      const std::optional<int> index =
          size < 0 ? 0 : AxisIndex(begin[i], std::min<int64_t>(size, INT32_MAX));
      if (!index || step <= 0 || size > INT32_MAX) return std::nullopt;
      Take(*index, 1, 1, plan);
    } else {
      if (step == 0) return std::nullopt;
      const auto unless = [&](absl::string_view open, int64_t bound) {
        return (mask(open) & bit) != 0 ? std::nullopt : std::optional(bound);
      };
      TakeRange(size, unless("begin_mask", begin[i]), unless("end_mask", (*in.ints(2))[i]), step,
                plan);
    }
  }
  if (ellipsis == 0) take_skipped();
  return plan;
}

}  // namespace

std::optional<SlicePlan> SlicePlan::Of(const Operands& in) {
  if (!in.shape(0) || !in.ints(1) || !in.ints(2) || in.ints(1)->size() != in.ints(2)->size()) {
    return std::nullopt;
  }
  return in.node.op() == Op::kSlice ? PlanSlice(*in.shape(0), *in.ints(1), *in.ints(2))
                                    : PlanStridedSlice(in);
}

}  // namespace graphfold
