#pragma once

#include <cstdint>
#include <optional>

#include "passes/ir/attr.h"

// A dimension is a size (0 or more), unknown, or a symbol (-2 or less): an unknown
// size that is the same wherever that symbol stands.
namespace graphfold {

inline constexpr int64_t kUnknownSize = -1;
inline constexpr int64_t kFirstSymbol = -2;

// The rank is known, and each dimension is a size or a symbol.
bool IsSymbolicallyDefined(const PartialShape& shape);

// Both are defined, and they are the same in every run.
bool SymbolicallyEqual(const PartialShape& a, const PartialShape& b);

// The shape of `a` broadcast with `b`; nothing unless both are defined and the
// broadcast is sure to work, whatever the symbols stand for.
PartialShape BroadcastSymbolically(const PartialShape& a, const PartialShape& b);

// What is known of that shape in any run in which the broadcast does work.
PartialShape BroadcastAssumingValid(const PartialShape& a, const PartialShape& b);

// Every dimension is a size.
bool IsFullyKnown(const PartialShape& shape);

// Arithmetic on dimensions. The result is unknown unless it is certain, and below 2^56.
int64_t AddSizes(int64_t a, int64_t b);
int64_t MultiplySizes(int64_t a, int64_t b);
// Rounds up.
int64_t DivideSize(int64_t size, int64_t divisor);

// `axis`, which may count from the end, as an index below `rank`; nothing if it is none.
std::optional<int> AxisIndex(int64_t axis, int64_t rank);

}  // namespace graphfold
