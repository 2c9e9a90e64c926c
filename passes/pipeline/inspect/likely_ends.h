#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "passes/analysis/shapes.h"
#include "passes/ir/graph.h"

// Guesses, for a verified graph that comes without a signature, at how it is called.
namespace graphfold {

// What callers must run to fill the tables among the `needed` nodes, which are marked by id.
NodeList TableInitializers(const Graph& graph, const std::vector<bool>& needed);

// How many Switch, If and Select nodes choose by the value of `placeholder`.
size_t BranchesDrivenBy(const Node& placeholder, Shapes& shapes);

// The value of `placeholder` that turns its dropouts off: 1 for a probability of keeping,
// and 0 for a rate. Nothing if it drives no dropout.
std::optional<int> ValueWithoutDropout(const Node& placeholder, Constants& constants,
                                       Shapes& shapes);

}  // namespace graphfold
