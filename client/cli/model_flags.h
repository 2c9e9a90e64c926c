#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "graphfold/v1/model.pb.h"

namespace graphfold {

// The flags by which `optimize` and `verify` fix a model's inputs and choose its signatures.
struct ModelFlags {
  // A failure is wrong usage.
  absl::Status AddTo(v1::OptimizeOptions& options) const;

  // NAME=VALUE, from --set.
  std::vector<std::string> constants;
  // NAME=SIZES, from --shape.
  std::vector<std::string> shapes;
  std::vector<std::string> signatures;
};

// Protobuf could not send any other.
absl::Status CheckTextIsUtf8(const v1::OptimizeOptions& options);

}  // namespace graphfold
