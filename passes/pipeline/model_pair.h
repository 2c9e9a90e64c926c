#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graphfold/v1/description.pb.h"
#include "graphfold/v1/report.pb.h"
#include "passes/base/resources.h"
#include "passes/io/model_bytes.h"
#include "passes/ir/model.h"

namespace graphfold {

// Two models that should compute the same, and which of their ends belong together. Those are
// paired by their keys if both models have signatures, and otherwise by name.
struct ModelPair {
  struct End {
    // What the caller knows it by.
    std::string label;
    Value first;
    // Nothing if the second model lacks it.
    std::optional<Value> second;
  };

  // The first model gets the samples that it brings, and the constants and shapes of `options`.
  // `report` is that of the run that made `after`, if it is at hand, and tells of renamed ends.
  static absl::StatusOr<ModelPair> Read(const ModelBytes& before, const ModelBytes& after,
                                        const v1::VerifyOptions& options, const v1::Report* report,
                                        const Resources& resources);

  Model first;
  Model second;
  std::vector<End> inputs;
  std::vector<End> outputs;
};

// Says that `status` is about the model that messages call `path`, or else `role`.
absl::Status AboutModel(const absl::Status& status, absl::string_view path, absl::string_view role);

}  // namespace graphfold
