#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/support/graph_def.h"
#include "tests/support/interpreter.h"

namespace graphfold::test {

// Values for the placeholders and fed nodes of `graph`. Each `round` gives others; a
// bool is true in odd rounds. A fed node gets a value that it would not compute itself.
Feeds SampleFeeds(const TestGraph& graph, int round);

// Empty if `result` computes the `fetches` of `original`, up to the rounding of the
// coarsest type in it. `set` holds the placeholders that `result` has made constant.
std::string ValueDifference(const TestGraph& original, const tf::GraphDef& result,
                            const std::vector<std::string>& fetches,
                            const std::map<std::string, std::string>& set = {});

// Empty if names are unique, and every input and colocation names a node.
std::string StructuralFault(const tf::GraphDef& graph);

}  // namespace graphfold::test
