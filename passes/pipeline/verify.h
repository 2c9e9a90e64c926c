#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "graphfold/v1/description.pb.h"
#include "passes/pipeline/optimize.h"

// Runs two models in graphfold's own runtime, and compares their outputs.
namespace graphfold {

// On the samples that `before` brings, or else on seeded ones. Models that differ are no error.
absl::StatusOr<v1::Verification> VerifyModels(const ModelBytes& before, const ModelBytes& after,
                                              const v1::VerifyOptions& options,
                                              const Resources& resources = {});

// Reads back the very bytes of `result`, compares them with `model`, and adds that to the report.
// DataLoss if they differ.
absl::Status VerifyResult(const ModelBytes& model, const v1::OptimizeOptions& options,
                          const Environment& environment, Optimized& result);

// What a failure of VerifyResult() found, if it found a difference.
std::optional<v1::Verification> VerificationIn(const absl::Status& status);

// Whether Optimize() would unpack samples or run the model, and so needs memory for that.
bool UsesRuntime(const v1::ModelHeader& model, const v1::OptimizeOptions& options,
                 const Environment& environment);

}  // namespace graphfold
