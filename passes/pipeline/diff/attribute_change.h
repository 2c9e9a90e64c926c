#pragma once

#include <optional>

#include "graphfold/v1/description.pb.h"
#include "passes/base/memory_budget.h"
#include "passes/ir/attr.h"
#include "passes/ir/wire.h"

namespace graphfold {

// Whether two serialized messages hold the same, whatever the order of fields and maps.
template <typename Message>
bool SameMessage(absl::string_view a, absl::string_view b) {
  if (a == b) return true;
  Message first;
  Message second;
  return first.ParseFromArray(a.data(), static_cast<int>(a.size())) &&
         second.ParseFromArray(b.data(), static_cast<int>(b.size())) &&
         SerializeDeterministically(first) == SerializeDeterministically(second);
}

// How an attribute differs, or nothing if it is the same. A null value is an absent one.
// The answer does not count if `host_budget` then has a refusal.
std::optional<v1::Comparison::AttributeChange> ChangeBetween(const AttrValue* before,
                                                             const AttrValue* after,
                                                             const MemoryBudget& host_budget);

}  // namespace graphfold
