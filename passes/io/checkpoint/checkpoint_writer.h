#pragma once

#include "absl/status/statusor.h"
#include "passes/base/rope.h"
#include "passes/ir/model.h"

namespace graphfold {

// The index holds the checksums of the shard, and so costs least if it is read after it.
struct CheckpointRopes {
  Rope shard;
  Rope index;
};

// Each tensor must be an array, or list all of its strings.
absl::StatusOr<CheckpointRopes> WriteCheckpoint(const CheckpointContents& contents);

}  // namespace graphfold
