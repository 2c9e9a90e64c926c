#pragma once

#include <cmath>
#include <cstdint>
#include <optional>

#include "passes/ops/op_record.h"

// Ways to state the Arithmetic of an op, as a function of `a` and `b`.
namespace graphfold {

// Integers wrap, which only unsigned ones may do in C++.
template <typename Function>
constexpr Arithmetic Wrapping(Function) {
  return {
      [](double a, double b) -> double { return Function()(a, b); },
      [](int64_t a, int64_t b) -> std::optional<int64_t> {
        return static_cast<int64_t>(Function()(static_cast<uint64_t>(a), static_cast<uint64_t>(b)));
      }};
}

template <typename Function>
constexpr Arithmetic Exact(Function) {
  return {[](double a, double b) -> double { return Function()(a, b); },
          [](int64_t a, int64_t b) -> std::optional<int64_t> { return Function()(a, b); }};
}

#define GF_REAL(expression)                                                                     \
  {                                                                                             \
    []([[maybe_unused]] double a, [[maybe_unused]] double b) -> double { return (expression); } \
  }
#define GF_ANY(expression) \
  []([[maybe_unused]] auto a, [[maybe_unused]] auto b) { return (expression); }

inline constexpr Arithmetic kMaximumOf = Exact(GF_ANY(a > b || std::isnan(a) ? a : b));
inline constexpr Arithmetic kMinimumOf = Exact(GF_ANY(a < b || std::isnan(a) ? a : b));

}  // namespace graphfold
