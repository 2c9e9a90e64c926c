#include "passes/kernels/steps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "passes/kernels/steps.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graphfold::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Calls `visit(d, start, end)` for the whole vectors, and then for the rest with one lane.
template <typename Visit>
HWY_INLINE void InVectors(int64_t count, Visit visit) {
  const hn::ScalableTag<float> d;
  const int64_t whole = count - count % static_cast<int64_t>(hn::Lanes(d));
  visit(d, 0, whole);
  visit(hn::CappedTag<float, 1>(), whole, count);
}

}  // namespace

Interval Widen(Interval interval, const float* values, int64_t count) {
  InVectors(count, [&](auto d, size_t start, size_t end) HWY_ATTR {
    const auto infinity = hn::Set(d, Interval().low);
    auto low = hn::Set(d, interval.low);
    auto high = hn::Set(d, interval.high);
    for (size_t at = start; at < end; at += hn::Lanes(d)) {
      const auto loaded = hn::LoadU(d, values + at);
      const auto value = hn::IfThenElse(hn::IsNaN(loaded), infinity, loaded);
      low = hn::Min(low, value);
      high = hn::Max(high, value);
    }
    // Adding 0 drops the sign of a zero, which would depend on the lanes.
    interval = {hn::GetLane(hn::MinOfLanes(d, low)) + 0.0F,
                hn::GetLane(hn::MaxOfLanes(d, high)) + 0.0F};
  });
  return interval;
}

void Snap(const Grid& grid, const float* values, int64_t count, float* out) {
  InVectors(count, [&](auto d, size_t start, size_t end) HWY_ATTR {
    const auto origin = hn::Set(d, grid.origin);
    const auto step = hn::Set(d, grid.step);
    const auto per_step = hn::Set(d, 1 / grid.step);
    const auto low = hn::Set(d, grid.steps.low);
    const auto high = hn::Set(d, grid.steps.high);
    for (size_t at = start; at < end; at += hn::Lanes(d)) {
      const auto steps = hn::Mul(hn::Sub(hn::LoadU(d, values + at), origin), per_step);
      const auto whole = hn::Round(hn::Min(hn::Max(steps, low), high));
      hn::StoreU(hn::Add(hn::Mul(whole, step), origin), d, out + at);
    }
  });
}

}  // namespace graphfold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphfold {

HWY_EXPORT(Widen);
HWY_EXPORT(Snap);

Interval Widened(Interval interval, const float* values, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(Widen)(interval, values, count);
}

void SnapToGrid(const Grid& grid, const float* values, int64_t count, float* out) {
  HWY_DYNAMIC_DISPATCH(Snap)(grid, values, count, out);
}

}  // namespace graphfold
#endif
