#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "graphfold/v1/report.pb.h"
#include "passes/base/resources.h"
#include "passes/io/model_bytes.h"

namespace graphfold {

// One HTML page that needs no other file; page/ holds its parts. `report`, with its
// diffs, comes from optimizing `model` with `options`.
absl::StatusOr<std::string> ReportPage(const v1::Report& report, const ModelBytes& model,
                                       const v1::OptimizeOptions& options,
                                       const std::string& model_path,
                                       const Resources& resources = {});

}  // namespace graphfold
