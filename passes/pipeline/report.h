#pragma once

#include <cstddef>

#include "graphfold/v1/report.pb.h"
#include "passes/ir/model.h"
#include "passes/rewrite/findings.h"
#include "passes/rewrite/journal.h"

namespace graphfold {

// These count the functions that the graph reaches, and the variables that have saved values.
v1::GraphSize SizeOf(const Model& model);

v1::GraphSummary Summarize(const Model& model, size_t model_bytes);

void ReportDiff(absl::Span<const Journal::Rewrite> rewrites, v1::PassReport& report);

void ReportQuantization(const Findings::Quantization& found, v1::Quantization& quantization);

}  // namespace graphfold
