#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "passes/base/rope.h"
#include "passes/ir/model.h"

namespace graphfold {

// The index holds the checksums of the shards, and so costs least if it is read after them.
struct CheckpointRopes {
  std::vector<Rope> shards;
  Rope index;
};

// Each tensor must be an array, or list all of its strings.
//
// A shard ends once it has `shard_bytes`. A file takes one write at a time, so several fill faster.
absl::StatusOr<CheckpointRopes> WriteCheckpoint(const CheckpointContents& contents,
                                                size_t shard_bytes = size_t{256} << 20);

}  // namespace graphfold
