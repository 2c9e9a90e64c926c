#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "passes/base/memory_budget.h"
#include "passes/base/shared_bytes.h"

namespace graphfold {

// The CRC-32C of `bytes`, as LevelDB's tables and TensorFlow's checkpoints store it.
uint32_t StoredChecksum(absl::string_view bytes);

// Reads a table in LevelDB's file format, which a checkpoint's index uses.
// InvalidArgument if it is damaged.
absl::StatusOr<std::map<std::string, SharedBytes>> ReadSortedTable(const SharedBytes& file,
                                                                   const MemoryBudget& budget);

}  // namespace graphfold
