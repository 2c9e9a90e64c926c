#include "passes/kernels/scale.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "hwy/cache_control.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "passes/kernels/scale.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graphfold::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A copy of constant size compiles to one unaligned load or store, without the
// undefined behaviour of a misaligned typed pointer.
template <class D>
HWY_INLINE hn::Vec<D> LoadBytes(D d, const char* bytes) {
  HWY_ALIGN hn::TFromD<D> lanes[hn::MaxLanes(D())];
  std::memcpy(lanes, bytes, hn::Lanes(d) * sizeof(lanes[0]));
  return hn::Load(d, lanes);
}

template <class D>
HWY_INLINE void StoreBytes(hn::Vec<D> vector, D d, char* bytes) {
  HWY_ALIGN hn::TFromD<D> lanes[hn::MaxLanes(D())];
  hn::Store(vector, d, lanes);
  std::memcpy(bytes, lanes, hn::Lanes(d) * sizeof(lanes[0]));
}

// The CPU's own prefetcher stops at the end of a page. The address may lie past the weights,
// which a prefetch allows and pointer arithmetic does not.
HWY_INLINE void PrefetchNextPage(const char* bytes) {
  hwy::Prefetch(std::bit_cast<const char*>(std::bit_cast<uintptr_t>(bytes) + 4096));
}

// Highway's portable targets clamp to the largest float, even an infinity.
template <class D>
HWY_INLINE hn::Vec<hn::Rebind<float, D>> ToFloats([[maybe_unused]] D d, hn::Vec<D> values) {
  const hn::Rebind<float, D> df;
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  HWY_ALIGN double wide[hn::MaxLanes(D())];
  HWY_ALIGN float narrow[hn::MaxLanes(D())];
  hn::Store(values, d, wide);
  std::transform(wide, wide + hn::Lanes(d), narrow, [](double x) { return static_cast<float>(x); });
  return hn::Load(df, narrow);
#else
  return hn::DemoteTo(df, values);
#endif
}

// Each codec loads elements as the doubles of `D`, and stores them rounded.
struct DoubleCodec {
  static constexpr size_t kWidth = 8;
  template <class D>
  static HWY_INLINE hn::Vec<D> Load(D d, const char* in) {
    return LoadBytes(d, in);
  }
  template <class D>
  static HWY_INLINE void Store(hn::Vec<D> values, D d, char* out) {
    StoreBytes(values, d, out);
  }
};

struct FloatCodec {
  static constexpr size_t kWidth = 4;
  template <class D>
  static HWY_INLINE hn::Vec<D> Load(D d, const char* in) {
    return hn::PromoteTo(d, LoadBytes(hn::Rebind<float, D>(), in));
  }
  template <class D>
  static HWY_INLINE void Store(hn::Vec<D> values, D d, char* out) {
    StoreBytes(ToFloats(d, values), hn::Rebind<float, D>(), out);
  }
};

// Highway's own narrowing truncates on some targets, and would round twice.
template <int kFractionBits, int kBias>
struct ShortCodec {
  static constexpr size_t kWidth = 2;
  static constexpr int kShift = 23 - kFractionBits;
  static constexpr int32_t kInfinity = (2 * kBias + 1) << kFractionBits;
  // Between a float's exponent bias and this format's.
  static constexpr float kRebias = std::bit_cast<float>((254 - kBias) << 23);

  template <class D>
  static HWY_INLINE hn::Vec<D> Load(D d, const char* in) {
    const hn::Rebind<float, D> df;
    const hn::Rebind<int32_t, D> di;
    const auto bits = hn::PromoteTo(di, LoadBytes(hn::Rebind<uint16_t, D>(), in));
    if constexpr (kBias == 127) {
      return hn::PromoteTo(d, hn::BitCast(df, hn::ShiftLeft<16>(bits)));
    } else {
      const auto magnitude = hn::And(bits, hn::Set(di, 0x7FFF));
      const auto value =
          hn::Mul(hn::BitCast(df, hn::ShiftLeft<kShift>(magnitude)), hn::Set(df, kRebias));
      const auto not_finite = hn::IfThenElseZero(hn::Gt(magnitude, hn::Set(di, kInfinity - 1)),
                                                 hn::Set(di, 0x7F800000));
      const auto sign = hn::ShiftLeft<16>(hn::Xor(bits, magnitude));
      return hn::PromoteTo(d, hn::Or(value, hn::BitCast(df, hn::Or(sign, not_finite))));
    }
  }

  template <class D>
  static HWY_INLINE void Store(hn::Vec<D> values, D d, char* out) {
    const hn::Rebind<int32_t, D> di;
    const hn::Rebind<uint16_t, D> du16;
    const auto power_of_two = [d](int64_t exponent) HWY_ATTR {
      return hn::Set(d, std::bit_cast<double>((1023 + exponent) << 52));
    };
    // Adding a number whose last bit is the result's last bit rounds to nearest even.
    const auto magnitude = hn::Min(hn::Abs(values), power_of_two(kBias + 1));
    const auto binade = hn::Max(hn::And(magnitude, power_of_two(1024)), power_of_two(1 - kBias));
    const auto rounder = hn::Mul(binade, power_of_two(52 - kFractionBits));
    const auto rounded = hn::Sub(hn::Add(magnitude, rounder), rounder);
    const auto exact = ToFloats(d, hn::Mul(rounded, power_of_two(kBias - 127)));

    const auto near = hn::BitCast(di, ToFloats(d, values));
    const auto sign = hn::And(hn::ShiftRight<16>(near), hn::Set(di, 0x8000));
    const auto is_nan = hn::Gt(hn::And(near, hn::Set(di, 0x7FFFFFFF)), hn::Set(di, 0x7F800000));
    const auto bits = hn::IfThenElse(is_nan, hn::Set(di, kInfinity | 1 << (kFractionBits - 1)),
                                     hn::Or(sign, hn::ShiftRight<kShift>(hn::BitCast(di, exact))));
    StoreBytes(hn::DemoteTo(du16, bits), du16, out);
  }
};

template <class Codec, bool kOneFactor, class D>
HWY_INLINE void ScaleVector(D d, const char* in, const double* factors, size_t index, char* out) {
  const auto factor = kOneFactor ? hn::Set(d, *factors) : hn::LoadU(d, factors + index);
  Codec::Store(hn::Mul(Codec::Load(d, in + index * Codec::kWidth), factor), d,
               out + index * Codec::kWidth);
}

template <class Codec, bool kOneFactor>
void ScaleAs(const char* HWY_RESTRICT in, const double* HWY_RESTRICT factors, size_t count,
             char* HWY_RESTRICT out) {
  const hn::ScalableTag<double> d;
  const size_t lanes = hn::Lanes(d);
  size_t i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    PrefetchNextPage(in + i * Codec::kWidth);
    ScaleVector<Codec, kOneFactor>(d, in, factors, i, out);
    ScaleVector<Codec, kOneFactor>(d, in, factors, i + lanes, out);
  }
  for (; i < count; ++i)
    ScaleVector<Codec, kOneFactor>(hn::CappedTag<double, 1>(), in, factors, i, out);
}

template <bool kOneFactor>
void ScaleAny(FloatFormat format, const char* in, const double* factors, size_t count, char* out) {
  switch (format) {
    case FloatFormat::kHalf:
      return ScaleAs<ShortCodec<10, 15>, kOneFactor>(in, factors, count, out);
    case FloatFormat::kBfloat16:
      return ScaleAs<ShortCodec<7, 127>, kOneFactor>(in, factors, count, out);
    case FloatFormat::kFloat:
      return ScaleAs<FloatCodec, kOneFactor>(in, factors, count, out);
    case FloatFormat::kDouble:
      return ScaleAs<DoubleCodec, kOneFactor>(in, factors, count, out);
  }
}

// Magnitudes order as their bits do, and all that is not finite comes last.
template <typename Bits>
Bits LargestBitsBelow(Bits infinity, const char* elements, size_t count) {
  const auto step = [=](auto d, auto largest, size_t index) HWY_ATTR {
    const auto magnitude =
        hn::And(LoadBytes(d, elements + index * sizeof(Bits)), hn::Set(d, hwy::LimitsMax<Bits>()));
    return hn::Max(largest, hn::IfThenElseZero(hn::Lt(magnitude, hn::Set(d, infinity)), magnitude));
  };
  const hn::ScalableTag<Bits> d;
  auto largest = hn::Zero(d);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) largest = step(d, largest, i);
  HWY_ALIGN Bits lanes[hn::MaxLanes(d)];
  hn::Store(largest, d, lanes);
  const hn::CappedTag<Bits, 1> one;
  auto result = hn::Set(one, *std::max_element(lanes, lanes + hn::Lanes(d)));
  for (; i < count; ++i) result = step(one, result, i);
  return hn::GetLane(result);
}

}  // namespace

void ScaleByEach(FloatFormat format, const char* in, const double* factors, size_t count,
                 char* out) {
  ScaleAny<false>(format, in, factors, count, out);
}

void ScaleByOne(FloatFormat format, const char* in, const double* factor, size_t count, char* out) {
  ScaleAny<true>(format, in, factor, count, out);
}

double LargestFiniteOf(FloatFormat format, const char* elements, size_t count) {
  switch (format) {
    case FloatFormat::kHalf:
      return WidenHalf(LargestBitsBelow<int16_t>(0x7C00, elements, count));
    case FloatFormat::kBfloat16:
      return WidenBfloat16(LargestBitsBelow<int16_t>(0x7F80, elements, count));
    case FloatFormat::kFloat:
      return std::bit_cast<float>(LargestBitsBelow<int32_t>(0x7F800000, elements, count));
    default:
      return std::bit_cast<double>(
          LargestBitsBelow<int64_t>(int64_t{0x7FF} << 52, elements, count));
  }
}

const char* TargetName() { return hwy::TargetName(HWY_TARGET); }

}  // namespace graphfold::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace graphfold {
namespace {

// A shorter run is spelled out, one factor per element.
constexpr size_t kShortestRun = 32;
// A shorter list of factors is repeated, so that 3 channels fill vectors too.
constexpr size_t kShortestPeriod = 128;

}  // namespace

HWY_EXPORT(ScaleByEach);
HWY_EXPORT(ScaleByOne);
HWY_EXPORT(LargestFiniteOf);
HWY_EXPORT(TargetName);

ChannelScaler::ChannelScaler(FloatFormat format, absl::Span<const double> factors, size_t inner)
    : format_(format), run_(inner) {
  if (inner >= kShortestRun) {
    factors_.assign(factors.begin(), factors.end());
    return;
  }
  const size_t period = factors.size() * inner;
  // Eight repeats keep the whole list a multiple of any vector's length.
  const size_t repeats =
      period >= kShortestPeriod ? 1 : 8 * (1 + (kShortestPeriod - 1) / (8 * period));
  factors_.resize(period * repeats);
  for (size_t channel = 0; channel < factors.size(); ++channel) {
    std::fill_n(&factors_[channel * inner], inner, factors[channel]);
  }
  for (size_t filled = period; filled < factors_.size(); filled *= 2) {
    std::copy_n(factors_.data(), std::min(filled, factors_.size() - filled), &factors_[filled]);
  }
  run_ = 1;
}

void ChannelScaler::Scale(const char* weights, size_t first, size_t count, char* out) const {
  const size_t width = SizeOf(format_);
  const auto kernel =
      run_ == 1 ? HWY_DYNAMIC_DISPATCH(ScaleByEach) : HWY_DYNAMIC_DISPATCH(ScaleByOne);
  const size_t stretch = run_ == 1 ? factors_.size() : run_;
  for (size_t at = first; at < first + count;) {
    const size_t length = std::min(stretch - at % stretch, first + count - at);
    kernel(format_, weights + at * width, &factors_[at / run_ % factors_.size()], length,
           out + (at - first) * width);
    at += length;
  }
}

double LargestFiniteMagnitude(FloatFormat format, const char* elements, size_t count) {
  return HWY_DYNAMIC_DISPATCH(LargestFiniteOf)(format, elements, count);
}

std::string SimdTarget() { return HWY_DYNAMIC_DISPATCH(TargetName)(); }

}  // namespace graphfold
#endif
