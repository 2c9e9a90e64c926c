#pragma once

#include "absl/status/statusor.h"
#include "passes/base/resources.h"
#include "passes/ir/tensor.h"

namespace graphfold {

// Whether `bytes` begin as a file of numpy.save does.
bool IsNpy(absl::string_view bytes);

// The array of numbers or bools in such a file. It shares `bytes`, unless they are big-endian or
// in Fortran order. An error is worded to follow the array's name: "is cut short".
absl::StatusOr<Tensor> ReadNpy(const SharedBytes& bytes, const Resources& resources);

}  // namespace graphfold
