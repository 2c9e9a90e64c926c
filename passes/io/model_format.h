#pragma once

#include "absl/status/statusor.h"
#include "graphfold/v1/model.pb.h"
#include "passes/base/resources.h"
#include "passes/io/model_bytes.h"
#include "passes/ir/model.h"

namespace graphfold {

// Reads a model in any format, and pins what its MetaGraph names. A reader may
// fill in `inputs` and `outputs`, which those of `options` later replace. The
// graph is not yet verified.
absl::StatusOr<Model> ReadModel(const ModelBytes& bytes, const v1::OptimizeOptions& options,
                                const Resources& resources);

absl::StatusOr<ModelRopes> WriteModel(const Model& model, v1::ModelFormat format,
                                      const Cancellation& cancellation);

}  // namespace graphfold
