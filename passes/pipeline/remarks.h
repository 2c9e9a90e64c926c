#pragma once

#include "absl/status/status.h"
#include "graphfold/v1/report.pb.h"
#include "passes/analysis/pass_context.h"

namespace graphfold {

// Gives a remark to each batch norm that is left in `model` or its functions, and to
// each other node that a pass refused, and counts the batch norms.
absl::Status ReportRemarks(const Model& model, const Findings& findings, const Resources& resources,
                           v1::Report& report);

}  // namespace graphfold
