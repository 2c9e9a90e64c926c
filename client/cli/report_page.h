#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "graphfold/v1/report.pb.h"
#include "passes/ir/graph.h"

namespace graphfold {

// One HTML page that needs no other file; page/ holds its parts. `original` is the
// graph that `report`, with its diffs, is about.
absl::StatusOr<std::string> ReportPage(const v1::Report& report, const Graph& original,
                                       const std::string& model_path);

}  // namespace graphfold
