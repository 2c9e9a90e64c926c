#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <optional>
#include <type_traits>

#include "passes/ops/op_record.h"

// Ways to state the Arithmetic of an op, as a function of `a` and `b`.
namespace graphfold {

// As a CPU kernel sees it. Unlike a comparison of floats, this lets the compiler use vectors.
inline float WithoutDenormal(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::bit_cast<float>((bits & 0x7F800000U) == 0 ? bits & 0x80000000U : bits);
}

// Arithmetic::floats, for a function that is computed on operands of this type.
template <typename Function, typename Operand>
void OnFloats(const float* a, int64_t a_step, const float* b, int64_t b_step, int64_t count,
              float* out) {
  // Whole blocks in arrays of their own are what the compiler turns into vectors.
  constexpr int64_t kBlock = 16;
  std::array<float, kBlock> left;
  std::array<float, kBlock> right;
  std::array<float, kBlock> results;
  left.fill(*a);
  right.fill(*b);
  const auto apply = [&](int64_t at, auto length) {
    if (a_step != 0) std::memcpy(left.data(), a + at, length * sizeof(float));
    if (b_step != 0) std::memcpy(right.data(), b + at, length * sizeof(float));
    for (int64_t i = 0; i < length; ++i) {
      const Operand x = WithoutDenormal(left[i]);
      const Operand y = WithoutDenormal(right[i]);
      results[i] = WithoutDenormal(static_cast<float>(Function()(x, y)));
    }
    std::memcpy(out + at, results.data(), length * sizeof(float));
  };
  int64_t at = 0;
  for (; at + kBlock <= count; at += kBlock) apply(at, std::integral_constant<int64_t, kBlock>());
  for (; at < count; ++at) apply(at, std::integral_constant<int64_t, 1>());
}

// For an op on floating types alone.
template <typename Function>
constexpr Arithmetic OnReals(Function) {
  return {.real = [](double a, double b) -> double { return Function()(a, b); },
          .floats = OnFloats<Function, double>};
}

// Integers wrap, which only unsigned ones may do in C++.
template <typename Function>
constexpr Arithmetic Wrapping(Function function) {
  Arithmetic arithmetic = OnReals(function);
  arithmetic.whole = [](int64_t a, int64_t b) -> std::optional<int64_t> {
    return static_cast<int64_t>(Function()(static_cast<uint64_t>(a), static_cast<uint64_t>(b)));
  };
  return arithmetic;
}

// For a single sum, difference or product, whose double rounds to the same float.
template <typename Function>
constexpr Arithmetic RoundingOnce(Function function) {
  Arithmetic arithmetic = Wrapping(function);
  arithmetic.floats = OnFloats<Function, float>;
  return arithmetic;
}

// For an op that rounds in no type.
template <typename Function>
constexpr Arithmetic Exact(Function) {
  return {[](double a, double b) -> double { return Function()(a, b); },
          [](int64_t a, int64_t b) -> std::optional<int64_t> { return Function()(a, b); },
          OnFloats<Function, float>};
}

#define GF_REAL(expression) \
  OnReals(                  \
      []([[maybe_unused]] double a, [[maybe_unused]] double b) -> double { return (expression); })
#define GF_ANY(expression) \
  []([[maybe_unused]] auto a, [[maybe_unused]] auto b) { return (expression); }

inline constexpr Arithmetic kMaximumOf = Exact(GF_ANY(a > b || std::isnan(a) ? a : b));
inline constexpr Arithmetic kMinimumOf = Exact(GF_ANY(a < b || std::isnan(a) ? a : b));

}  // namespace graphfold
