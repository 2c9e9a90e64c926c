#pragma once

#include <cstdint>
#include <optional>

#include "passes/rewrite/pass_context.h"

// Counts of channels, found if possible without inferring the shapes of the whole graph.
namespace graphfold {

// The size of one axis of a constant or a variable; negative if it is not known.
int64_t SizeOfWeights(Value weights, int axis, PassContext& context);

// Whether a Conv2D's filter is shallower than its input; nothing if that is not known.
std::optional<bool> HasGroups(const Node& convolution, PassContext& context);

}  // namespace graphfold
