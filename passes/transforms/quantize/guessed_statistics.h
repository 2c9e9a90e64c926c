#pragma once

#include "passes/rewrite/pass_context.h"
#include "passes/transforms/quantize/statistics.h"

namespace graphfold {

// Turns the statistics of made-up samples into a guess at those of real data.
void ExpectRealData(Statistics& statistics, PassContext& context);

}  // namespace graphfold
