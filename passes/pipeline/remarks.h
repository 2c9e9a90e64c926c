#pragma once

#include "absl/status/status.h"
#include "graphfold/v1/report.pb.h"
#include "passes/base/resources.h"
#include "passes/ir/model.h"
#include "passes/rewrite/findings.h"

namespace graphfold {

// Gives a remark to each batch norm that is left in `model` or its functions, and to
// each other node that a pass refused, and counts the batch norms.
absl::Status ReportRemarks(const Model& model, Findings& findings, const Resources& resources,
                           v1::Report& report);

}  // namespace graphfold
