#pragma once

#include <cstdint>

#include "passes/graph/attr.h"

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

}  // namespace graphfold
