#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "graphfold/v1/model.pb.h"
#include "passes/base/resources.h"
#include "passes/io/model_bytes.h"
#include "passes/ir/model.h"

// A SavedModel, or a graph with a checkpoint, leaves graphfold as a model for
// serving: it holds every value that its outputs need, and nothing that only training does.

namespace graphfold {

namespace tf {
class TensorInfo;
}

// One, unless it is sparse or ragged.
std::vector<std::string> TensorsOf(const tf::TensorInfo& info);

// The keys that `options` name; none stands for all.
std::vector<std::string> ChosenSignatures(const v1::OptimizeOptions& options);

v1::ModelFormat OutputFormatOf(const ModelBytes& bytes, const v1::OptimizeOptions& options);

// Whether `bytes` is a SavedModel or brings a checkpoint.
bool IsForServing(const ModelBytes& bytes);

// For a model just read from `bytes`, before anything is pinned. Binds the
// checkpoint to its variables and tables, drops what only training needs from
// `model.meta`, and takes the inputs and outputs from the signatures that stay.
absl::Status PrepareForServing(const ModelBytes& bytes, const v1::OptimizeOptions& options,
                               const Resources& resources, Model& model);

// The tensors that `name` in an option means: the inputs with that key in the model's signatures,
// or else the node.
absl::StatusOr<std::vector<std::string>> TensorsMeantBy(const std::string& name,
                                                        const Model& model);

}  // namespace graphfold
