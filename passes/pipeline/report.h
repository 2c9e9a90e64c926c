#pragma once

#include <cstddef>

#include "graphfold/v1/report.pb.h"
#include "passes/graph/graph.h"
#include "passes/graph/journal.h"

namespace graphfold {

v1::GraphSize SizeOf(const Graph& graph);

v1::GraphSummary Summarize(const Graph& graph, size_t model_bytes);

// Fills in `rewrites` and `diff`.
void ReportRewrites(const Journal& journal, v1::PassReport& report);

}  // namespace graphfold
