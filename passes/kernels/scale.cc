#include "passes/kernels/scale.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "passes/kernels/scale.cc"
#include "hwy/foreach_target.h"
// Must follow foreach_target.h.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace graphfold::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// For AVX2, GCC copies 16 bytes at a time, and a load of the whole vector then waits for both.
template <class D>
constexpr bool kIsWiderThanCopy = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>) > 16;

// Neither way has the undefined behaviour of a misaligned typed pointer.
template <class D>
HWY_INLINE hn::Vec<D> LoadBytes(D d, const char* bytes) {
  if constexpr (kIsWiderThanCopy<D>) {
    const hn::Repartition<uint8_t, D> du8;
    return hn::BitCast(d, hn::LoadU(du8, reinterpret_cast<const uint8_t*>(bytes)));
  } else {
    HWY_ALIGN hn::TFromD<D> lanes[hn::MaxLanes(D())];
    std::memcpy(lanes, bytes, hn::Lanes(d) * sizeof(lanes[0]));
    return hn::Load(d, lanes);
  }
}

template <class D>
HWY_INLINE void StoreBytes(hn::Vec<D> vector, D d, char* bytes) {
  if constexpr (kIsWiderThanCopy<D>) {
    const hn::Repartition<uint8_t, D> du8;
    hn::StoreU(hn::BitCast(du8, vector), du8, reinterpret_cast<uint8_t*>(bytes));
  } else {
    HWY_ALIGN hn::TFromD<D> lanes[hn::MaxLanes(D())];
    hn::Store(vector, d, lanes);
    std::memcpy(bytes, lanes, hn::Lanes(d) * sizeof(lanes[0]));
  }
}

// The CPU's own prefetcher stops at the end of a page. The address may lie past the weights,
// which a prefetch allows and pointer arithmetic does not. It fills the second-level cache,
// which has room for more loads in flight than the first.
HWY_INLINE void PrefetchNextPage(const char* bytes) {
  __builtin_prefetch(std::bit_cast<const char*>(std::bit_cast<uintptr_t>(bytes) + 4096), /*rw=*/0,
                     /*locality=*/2);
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
HWY_INLINE void ScaleInDouble(const char* HWY_RESTRICT in, const double* HWY_RESTRICT factors,
                              size_t count, char* HWY_RESTRICT out) {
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

using HalfCodec = ShortCodec<10, 15>;
using Bfloat16Codec = ShortCodec<7, 127>;

// Scales 16-bit elements in float, which has twice the lanes of double. Try() takes two vectors of
// floats' worth, from element `i` on, and says whether that surely gave the bits that double gives.
// Other formats, and targets without the instructions, have no such way.
template <class Codec, bool kOneFactor>
struct InFloat {
  static constexpr bool kExists = false;
};

using Floats = hn::ScalableTag<float>;

// The factors from some place on, or the one in that place.
template <bool kOneFactor>
class FloatFactors {
 public:
  explicit FloatFactors(const float* start) : start_(start), first_(*start) {}

  HWY_INLINE hn::Vec<Floats> At(size_t i) const {
    return kOneFactor ? hn::Set(Floats(), first_) : hn::LoadU(Floats(), start_ + i);
  }

 private:
  const float* start_;
  // A copy, or it would be read again after each store.
  float first_;
};

// Elsewhere, Highway's conversion to half truncates.
#if (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(HWY_DISABLE_F16C))

// The exact product lies between two others. If those round to one half, so does it.
template <bool kOneFactor>
struct InFloat<HalfCodec, kOneFactor> {
  static constexpr bool kExists = true;

  InFloat(const ScaleFactors& factors, size_t index)
      : smaller(&factors.smaller[index]), larger(&factors.larger[index]) {}

  HWY_INLINE bool Try(const char* in, size_t i, char* out) const {
    const Floats df;
    const hn::Rebind<hwy::float16_t, Floats> dh;
    const hn::Rebind<uint16_t, Floats> ds;
    const auto scale = [&](size_t first, hn::Vec<decltype(ds)>& differences) HWY_ATTR {
      const auto weights = hn::PromoteTo(df, hn::BitCast(dh, LoadBytes(ds, in + 2 * first)));
      const auto least = hn::Mul(weights, smaller.At(first));
      const auto most = hn::Mul(weights, larger.At(first));
      const auto rounded = hn::BitCast(ds, hn::DemoteTo(dh, least));
      StoreBytes(rounded, ds, out + 2 * first);
      differences = hn::Or(differences, hn::Xor(rounded, hn::BitCast(ds, hn::DemoteTo(dh, most))));
      return least;
    };
    auto differences = hn::Zero(ds);
    const auto left = scale(i, differences);
    const auto right = scale(i + hn::Lanes(df), differences);
    return hn::AllTrue(ds, hn::Eq(differences, hn::Zero(ds))) &&
           hn::AllFalse(df, hn::IsNaN(hn::Add(left, right)));
  }

  FloatFactors<kOneFactor> smaller;
  FloatFactors<kOneFactor> larger;
};

#endif

// The scalar target cannot split a lane in two.
#if HWY_TARGET != HWY_SCALAR

// A bfloat16 is the upper half of a float. Rounding the factor and the product moves that by less
// than two of its last bits. So it rounds as the exact product does, unless it is that near to a
// tie. Each 32-bit lane holds two elements, which are scaled in turn, so nothing crosses lanes.
template <bool kOneFactor>
struct InFloat<Bfloat16Codec, kOneFactor> {
  static constexpr bool kExists = true;
  static constexpr uint32_t kError = 2;

  static const float* Nearest(const ScaleFactors& factors, size_t index) {
    return &factors.nearest[index % 2][index / 2];
  }

  InFloat(const ScaleFactors& factors, size_t index)
      : for_lows(Nearest(factors, index)),
        for_highs(Nearest(factors, kOneFactor ? index : index + 1)) {}

  HWY_INLINE bool Try(const char* in, size_t i, char* out) const {
    const Floats df;
    const hn::RebindToUnsigned<Floats> du;
    const hn::Repartition<uint16_t, Floats> ds;
    const auto pairs = LoadBytes(du, in + 2 * i);
    const auto low = hn::Mul(hn::BitCast(df, hn::ShiftLeft<16>(pairs)), for_lows.At(i / 2));
    const auto high =
        hn::Mul(hn::BitCast(df, hn::And(pairs, hn::Set(du, 0xFFFF0000))), for_highs.At(i / 2));
    // The upper half of a lane gets the rounded product, and the lower how far it is past a tie.
    const auto new_low = hn::Add(hn::BitCast(du, low), hn::Set(du, 0x8000 + kError));
    const auto new_high = hn::Add(hn::BitCast(du, high), hn::Set(du, 0x8000 + kError));
    const auto low_half = hn::BitCast(ds, hn::ShiftRight<16>(new_low));
    StoreBytes(hn::OddEven(hn::BitCast(ds, new_high), low_half), ds, out + 2 * i);

    const auto past_tie = hn::Min(hn::BitCast(ds, new_low), hn::BitCast(ds, new_high));
    const auto is_near_tie =
        hn::Eq(hn::And(hn::BitCast(du, past_tie), hn::Set(du, 0x10000 - 2 * kError)), hn::Zero(du));
    const auto is_nan = hn::RebindMask(du, hn::IsNaN(hn::Add(low, high)));
    return hn::AllFalse(du, hn::Or(is_near_tie, is_nan));
  }

  FloatFactors<kOneFactor> for_lows;
  FloatFactors<kOneFactor> for_highs;
};

#endif

// Scales `count` elements by the factor at `index`, or by those from there on.
template <class Codec, bool kOneFactor>
HWY_INLINE void ScaleStretch(const char* HWY_RESTRICT in, const ScaleFactors& factors, size_t index,
                             size_t count, char* HWY_RESTRICT out) {
  const double* values = &factors.values[index];
  const auto scale_in_double = [=](size_t first, size_t length) HWY_ATTR {
    ScaleInDouble<Codec, kOneFactor>(in + first * Codec::kWidth, values + (kOneFactor ? 0 : first),
                                     length, out + first * Codec::kWidth);
  };
  size_t done = 0;
  if constexpr (InFloat<Codec, kOneFactor>::kExists) {
    const InFloat<Codec, kOneFactor> in_float(factors, index);
    const size_t step = 2 * hn::Lanes(Floats());
    for (size_t steps = 0; steps < count / step; ++steps, done += step) {
      PrefetchNextPage(in + done * Codec::kWidth);
      if (HWY_UNLIKELY(!in_float.Try(in, done, out))) scale_in_double(done, step);
    }
  }
  if (done < count) scale_in_double(done, count - done);
}

// A stretch is a run of one factor, or else the whole list of factors.
template <class Codec, bool kOneFactor>
void ScaleStretches(const char* weights, const ScaleFactors& factors, size_t first, size_t count,
                    char* out) {
  const size_t stretch = kOneFactor ? factors.run : factors.values.size();
  size_t index = first / factors.run % factors.values.size();
  size_t rest_of_stretch = stretch - first % stretch;
  for (size_t done = 0; done < count;) {
    const size_t length = std::min(rest_of_stretch, count - done);
    ScaleStretch<Codec, kOneFactor>(weights + (first + done) * Codec::kWidth, factors, index,
                                    length, out + done * Codec::kWidth);
    done += length;
    rest_of_stretch = stretch;
    index = kOneFactor && index + 1 < factors.values.size() ? index + 1 : 0;
  }
}

template <class Codec>
void ScaleAs(const char* weights, const ScaleFactors& factors, size_t first, size_t count,
             char* out) {
  if (factors.run == 1) return ScaleStretches<Codec, false>(weights, factors, first, count, out);
  ScaleStretches<Codec, true>(weights, factors, first, count, out);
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
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    PrefetchNextPage(elements + i * sizeof(Bits));
    largest = step(d, largest, i);
  }
  HWY_ALIGN Bits lanes[hn::MaxLanes(d)];
  hn::Store(largest, d, lanes);
  const hn::CappedTag<Bits, 1> one;
  auto result = hn::Set(one, *std::max_element(lanes, lanes + hn::Lanes(d)));
  for (; i < count; ++i) result = step(one, result, i);
  return hn::GetLane(result);
}

}  // namespace

void ScaleElements(FloatFormat format, const char* weights, const ScaleFactors& factors,
                   size_t first, size_t count, char* out) {
  switch (format) {
    case FloatFormat::kHalf:
      return ScaleAs<HalfCodec>(weights, factors, first, count, out);
    case FloatFormat::kBfloat16:
      return ScaleAs<Bfloat16Codec>(weights, factors, first, count, out);
    case FloatFormat::kFloat:
      return ScaleAs<FloatCodec>(weights, factors, first, count, out);
    case FloatFormat::kDouble:
      return ScaleAs<DoubleCodec>(weights, factors, first, count, out);
  }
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

// `step` is the most elements that the kernel takes at a time.
std::vector<double> OnePerElement(absl::Span<const double> factors, size_t inner, size_t step) {
  const size_t period = factors.size() * inner;
  const size_t whole_steps = std::lcm(period, step);
  const size_t size =
      period >= kShortestPeriod ? period : whole_steps * (1 + (kShortestPeriod - 1) / whole_steps);
  std::vector<double> values(size);
  for (size_t channel = 0; channel < factors.size(); ++channel) {
    std::fill_n(&values[channel * inner], inner, factors[channel]);
  }
  for (size_t filled = period; filled < size; filled *= 2) {
    std::copy_n(values.data(), std::min(filled, size - filled), &values[filled]);
  }
  return values;
}

// The margin covers two roundings to float, of the factor and of the product. A factor beyond a
// float's range makes every half zero or infinite, as the float that stands for it does.
void AddBounds(ScaleFactors& factors) {
  constexpr double kMargin = std::numeric_limits<float>::epsilon();
  for (const double factor : factors.values) {
    factors.smaller.push_back(static_cast<float>(factor * (1 - kMargin)));
    factors.larger.push_back(static_cast<float>(factor * (1 + kMargin)));
  }
}

// A factor that no float holds at full precision becomes NaN, which sends its elements to double.
void AddNearestFloats(ScaleFactors& factors) {
  for (std::vector<float>& floats : factors.nearest) floats.resize(factors.values.size() / 2 + 1);
  for (size_t i = 0; i < factors.values.size(); ++i) {
    const auto nearest = static_cast<float>(factors.values[i]);
    const bool fits = factors.values[i] == 0 || std::isnormal(nearest);
    factors.nearest[i % 2][i / 2] = fits ? nearest : std::numeric_limits<float>::quiet_NaN();
  }
}

}  // namespace

HWY_EXPORT(ScaleElements);
HWY_EXPORT(LargestFiniteOf);
HWY_EXPORT(TargetName);

ChannelScaler::ChannelScaler(FloatFormat format, absl::Span<const double> factors, size_t inner)
    : format_(format) {
  if (inner >= kShortestRun) {
    factors_.values.assign(factors.begin(), factors.end());
    factors_.run = inner;
  } else {
    factors_.values = OnePerElement(factors, inner, SizeOf(format) == 2 ? 32 : 16);
  }
  if (format == FloatFormat::kHalf) AddBounds(factors_);
  if (format == FloatFormat::kBfloat16) AddNearestFloats(factors_);
}

void ChannelScaler::Scale(const char* weights, size_t first, size_t count, char* out) const {
  HWY_DYNAMIC_DISPATCH(ScaleElements)(format_, weights, factors_, first, count, out);
}

double LargestFiniteMagnitude(FloatFormat format, const char* elements, size_t count) {
  return HWY_DYNAMIC_DISPATCH(LargestFiniteOf)(format, elements, count);
}

std::string SimdTarget() { return HWY_DYNAMIC_DISPATCH(TargetName)(); }

}  // namespace graphfold
#endif
