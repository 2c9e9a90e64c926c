#pragma once

#include "absl/status/statusor.h"
#include "passes/base/resources.h"
#include "passes/base/rope.h"
#include "passes/ir/model.h"

namespace graphfold {

// Reads a binary MetaGraphDef into `graph` and `meta`; nothing is marked yet.
absl::StatusOr<Model> ReadMetaGraphDef(const SharedBytes& bytes, const Resources& resources);

// Marks the inputs of the signatures as fed, and all else that `model.meta` names
// as requested.
void PinNamedNodes(Model& model);

// Ops that passes brought in are added to `stripped_op_list`.
absl::StatusOr<Rope> WriteMetaGraphDef(const Model& model);

}  // namespace graphfold
