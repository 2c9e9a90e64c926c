#pragma once

#include <map>
#include <string>
#include <vector>

#include "graphfold/tf/graph.pb.h"
#include "tests/support/array.h"

namespace graphfold::test {

// Output 0 of a node, by the node's name.
using Feeds = std::map<std::string, Array>;

// The values of `fetches` ("y", "y:1"), as TensorFlow would compute them: with dead
// branches, loop frames and function calls. A node without outputs gives an empty array.
//
// Throws std::runtime_error if the graph cannot run. It recurses, so it is for small graphs.
std::vector<Array> Interpret(const tf::GraphDef& graph, const Feeds& feeds,
                             const std::vector<std::string>& fetches);

}  // namespace graphfold::test
