#pragma once

#include <optional>

#include "absl/status/status.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/quantize/statistics.h"

// A batch norm tells what its output was like in training: each channel had the mean beta, and a
// deviation of about gamma. That stands in for samples.
namespace graphfold {

// Adds to `findings().moments` what the batch norms of the graph know, before a fold loses it.
absl::Status NoteMoments(PassContext& context);

// Carries those moments forward. A value that a layer without a batch norm has made has means, but
// no range.
Statistics StatisticsFromMoments(PassContext& context);

}  // namespace graphfold
