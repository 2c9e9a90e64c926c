#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "passes/base/memory_budget.h"
#include "passes/base/shared_bytes.h"

namespace graphfold {

// Reads a table in LevelDB's file format, which a checkpoint's index uses.
// InvalidArgument if it is damaged.
absl::StatusOr<std::map<std::string, SharedBytes>> ReadSortedTable(const SharedBytes& file,
                                                                   const MemoryBudget& budget);

// `table` must not be empty.
std::string WriteSortedTable(const std::map<std::string, std::string>& table);

}  // namespace graphfold
