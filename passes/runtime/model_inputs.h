#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/ir/model.h"

namespace graphfold {

// One of `Model::inputs`, as a caller sees it.
struct ModelInput {
  // Its key in a signature, or else its name.
  std::string label;
  Value value;
  // Its keys in all signatures.
  std::vector<std::string> keys;
  PartialShape shape;
};

// The inputs that can hold a Tensor, in their order. The path of an asset is none.
absl::StatusOr<std::vector<ModelInput>> InputsOf(const Model& model);

}  // namespace graphfold
