#include "passes/kernels/scale.h"

#include <cmath>
#include <cstring>
#include <random>

#include "gtest/gtest.h"
#include "tests/kernels/each_target.h"
#include "tests/support/array.h"

namespace graphfold {
namespace {

struct Format {
  FloatFormat format;
  test::Type type;
};

constexpr Format kHalf = {FloatFormat::kHalf, test::kF16};
constexpr Format kBfloat16 = {FloatFormat::kBfloat16, test::kBf16};
constexpr Format kFloat = {FloatFormat::kFloat, test::kF32};
constexpr Format kDouble = {FloatFormat::kDouble, test::kF64};

using Bits = std::vector<uint64_t>;

uint64_t NearestBits(test::Type type, double value) {
  return test::ToBits(type, test::Rounded({type, {}, {value}}).values[0]);
}

// `elements` in memory, after `offset` bytes that misalign them.
std::string Stored(Format format, const Bits& elements, size_t offset) {
  std::string bytes(offset, '\0');
  for (const uint64_t& bits : elements) {
    bytes.append(reinterpret_cast<const char*>(&bits), SizeOf(format.format));
  }
  return bytes;
}

Bits RandomBits(Format format, size_t count, std::mt19937_64& random) {
  Bits elements(count);
  for (uint64_t& bits : elements) bits = random() >> (64 - 8 * SizeOf(format.format));
  return elements;
}

Bits Every16BitPattern() {
  Bits elements(1 << 16);
  for (size_t i = 0; i < elements.size(); ++i) elements[i] = i;
  return elements;
}

// Scales all but the `first` elements, and compares each with the scalar definition.
testing::AssertionResult ScalesExactly(Format format, const Bits& weights,
                                       const std::vector<double>& factors, size_t inner,
                                       size_t first = 0, size_t offset = 0) {
  const size_t width = SizeOf(format.format);
  const size_t count = weights.size() - first;
  const std::string in = Stored(format, weights, offset);
  const std::string guard(67 - offset, 'g');
  std::string out = guard + std::string(count * width, '\0') + guard;
  ChannelScaler(format.format, factors, inner).Scale(&in[offset], first, count, &out[guard.size()]);
  if (!out.starts_with(guard) || !out.ends_with(guard)) {
    return testing::AssertionFailure() << "wrote outside the result";
  }
  for (size_t i = first; i < weights.size(); ++i) {
    const double factor = factors[i / inner % factors.size()];
    const double product = test::FromBits(format.type, weights[i]) * factor;
    uint64_t got = 0;
    std::memcpy(&got, &out[guard.size() + (i - first) * width], width);
    const bool right = std::isnan(product) ? std::isnan(test::FromBits(format.type, got))
                                           : got == NearestBits(format.type, product);
    if (!right) {
      return testing::AssertionFailure()
             << "type " << format.type << ", element " << i << ": bits " << weights[i] << " times "
             << factor << " gave " << got << ", not " << NearestBits(format.type, product);
    }
  }
  return testing::AssertionSuccess();
}

INSTANTIATE_TEST_SUITE_P(OnEachTarget, Kernels,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST_P(Kernels, NameTheTargetInUse) { EXPECT_EQ(SimdTarget(), hwy::TargetName(GetParam())); }

TEST_P(Kernels, ScaleEveryLayoutAtOddLengthsAndOffsets) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> factor(-3, 3);
  for (const Format format : {kHalf, kBfloat16, kFloat, kDouble}) {
    for (const size_t channels : {1, 2, 3, 5, 16, 17, 127, 130}) {
      for (const size_t inner : {1, 2, 3, 31, 32, 33}) {
        std::vector<double> factors(channels);
        for (double& value : factors) value = factor(random);
        const Bits weights = RandomBits(format, 2 * channels * inner + random() % 300, random);
        ASSERT_TRUE(ScalesExactly(format, weights, factors, inner, random() % weights.size() / 2,
                                  random() % 8))
            << channels << " channels, inner " << inner;
      }
    }
  }
}

TEST_P(Kernels, ScaleEveryShortLength) {
  std::mt19937_64 random(2);
  for (const Format format : {kHalf, kBfloat16, kFloat, kDouble}) {
    for (size_t count = 0; count < 70; ++count) {
      ASSERT_TRUE(
          ScalesExactly(format, RandomBits(format, count, random), {0.3, -7, 1.1}, 1, 0, 1));
    }
  }
}

// Halving and 1.5 make ties, which a factor one step away must break the right way:
// rounding to float first would lose that step.
TEST_P(Kernels, ScaleEvery16BitPatternWithOneRounding) {
  const Bits patterns = Every16BitPattern();
  for (const Format format : {kHalf, kBfloat16}) {
    for (const double factor :
         {1.0, 0.0, 0.5, -1.5, std::nextafter(1.5, 2.0), std::nextafter(1.5, 1.0), 1 + 0x1p-11,
          1e-5, 1e300, 1e-300, -0.0, -0.7310585786, 3e38, 3e-42, 0x1p34, 0x1p128, -0x1p-126}) {
      ASSERT_TRUE(ScalesExactly(format, patterns, {factor}, factor < 1 ? 1 : patterns.size()));
    }
  }
}

// Each factor puts its product within a few of a float's last bits of a tie. It stands among
// elements that are far from one, since a single doubt sends a whole vector to double.
TEST_P(Kernels, Scale16BitProductsOnEitherSideOfATie) {
  std::mt19937_64 random(3);
  std::uniform_real_distribution<double> nudge(-0x1p-21, 0x1p-21);
  for (const Format format : {kHalf, kBfloat16}) {
    const uint64_t infinity = NearestBits(format.type, INFINITY);
    Bits weights(33 * 4000, NearestBits(format.type, 1));
    std::vector<double> factors(weights.size(), 1);
    for (size_t i = 0; i < weights.size(); i += 33) {
      weights[i] = 1 + random() % (infinity - 1);
      const uint64_t below = random() % (infinity - 1);
      const double tie =
          (test::FromBits(format.type, below) + test::FromBits(format.type, below + 1)) / 2;
      factors[i] = -tie / test::FromBits(format.type, weights[i]) * (1 + nudge(random));
    }
    ASSERT_TRUE(ScalesExactly(format, weights, factors, 1, 1));
  }
}

TEST_P(Kernels, ScaleTheEdgesOfFloat) {
  Bits edges;
  for (const uint64_t base : {0x0, 0x7FFFF0, 0x3F800000, 0x7F7FFFF0}) {
    for (uint64_t i = 0; i < 32; ++i) edges.insert(edges.end(), {base + i, (base + i) | 1U << 31});
  }
  for (const double factor : {1.0, 0.0, 0.5, 1.5, 1 + 0x1p-25, 1 + 0x1p-24, 1e300, -1e-300}) {
    ASSERT_TRUE(ScalesExactly(kFloat, edges, {factor}, 1));
  }
}

TEST_P(Kernels, FindTheLargestFiniteMagnitudeAtAnyPlace) {
  for (const Format format : {kHalf, kBfloat16, kFloat, kDouble}) {
    const auto largest = [&](const Bits& elements) {
      return LargestFiniteMagnitude(format.format, &Stored(format, elements, 1)[1],
                                    elements.size());
    };
    const auto bits = [&](double value) { return NearestBits(format.type, value); };
    EXPECT_EQ(largest({}), 0);
    EXPECT_EQ(largest({bits(NAN), bits(-INFINITY)}), 0);
    for (size_t place = 0; place < 75; ++place) {
      Bits elements(75);
      for (size_t i = 0; i < elements.size(); ++i) {
        elements[i] = bits(i % 3 == 0 ? 2.5 : i % 3 == 1 ? INFINITY : NAN);
      }
      elements[place] = bits(-3);
      ASSERT_EQ(largest(elements), 3) << place;
    }
  }
}

TEST(FloatFormats, WidenAndRoundEveryPatternAndEveryMidpoint) {
  const auto check = [](test::Type type, float (*widen)(uint16_t), uint16_t (*round)(double)) {
    for (const uint64_t bits : Every16BitPattern()) {
      const double value = test::FromBits(type, bits);
      ASSERT_EQ(std::isnan(widen(bits)), std::isnan(value)) << bits;
      if (std::isnan(value)) continue;
      ASSERT_EQ(widen(bits), value) << bits;
      ASSERT_EQ(round(value), bits);
      const double next = test::FromBits(type, bits + 1);
      if (!std::isfinite(value) || !std::isfinite(next)) continue;
      const double middle = (value + next) / 2;
      ASSERT_EQ(round(middle), bits + bits % 2);
      ASSERT_EQ(round(std::nextafter(middle, value)), bits);
      ASSERT_EQ(round(std::nextafter(middle, next)), bits + 1);
    }
  };
  check(test::kF16, WidenHalf, RoundToHalf);
  check(test::kBf16, WidenBfloat16, RoundToBfloat16);
}

TEST(FloatFormats, HaveTheLimitsOfTheStandard) {
  EXPECT_EQ(LargestFinite(FloatFormat::kHalf), 65504);
  EXPECT_EQ(RoundToHalf(65519.9), 0x7BFF);
  EXPECT_EQ(RoundToHalf(65520), 0x7C00);
  EXPECT_EQ(RoundToHalf(-NAN), 0x7E00);
  EXPECT_EQ(RoundToBfloat16(-1e39), 0xFF80);
  EXPECT_EQ(LargestFinite(FloatFormat::kDouble), std::numeric_limits<double>::max());
  EXPECT_EQ(SmallestNormal(FloatFormat::kFloat), std::numeric_limits<float>::min());
  EXPECT_EQ(Epsilon(FloatFormat::kBfloat16), 1.0 / 128);
}

}  // namespace
}  // namespace graphfold
