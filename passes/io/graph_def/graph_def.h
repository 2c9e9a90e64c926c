#pragma once

#include "absl/status/statusor.h"
#include "passes/base/resources.h"
#include "passes/base/rope.h"
#include "passes/base/shared_bytes.h"
#include "passes/ir/function.h"

namespace graphfold {

// Reads a binary GraphDef, whose names and weights stay views of `bytes`. It
// accepts what protobuf's parser does, if names are unique, inputs exist and
// tensors fit their shapes. The graph is not yet verified.
absl::StatusOr<Module> ReadGraphDef(const SharedBytes& bytes, const Resources& resources);

// The binary GraphDef, which points at the weights where they lie and may outlive
// the graph. ResourceExhausted past protobuf's 2 GiB.
absl::StatusOr<Rope> WriteGraphDef(const Module& module);

}  // namespace graphfold
