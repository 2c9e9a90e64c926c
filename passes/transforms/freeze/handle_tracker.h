#pragma once

#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "passes/analysis/call_site.h"
#include "passes/ir/function.h"

namespace graphfold {

// Follows the handle of a variable, or a reference to one, to every node that gets it. A node
// either has a counterpart that takes the variable's value, or is an obstacle. Each argument of a
// function is followed once, however many calls there are.
class HandleTracker {
 public:
  struct Uses {
    // A clause, such as "'step' (AssignAddVariableOp) writes it or needs its handle". Empty if
    // the variable is only read.
    std::string obstacle;
    // The nodes of the handle's own graph that get it.
    NodeList receivers;
    // In a function, the indices of the results that are the handle.
    std::vector<int> returned_at;
  };

  // Of the main graph, only the nodes that `needed` marks by id count; all, if it is empty.
  HandleTracker(const Module* module, int max_nesting, std::vector<bool> needed = {})
      : module_(module), max_nesting_(max_nesting), needed_(std::move(needed)) {}

  // For a variable of the main graph, whose elements are of type `dtype`.
  Uses OfVariable(const Node& variable, DType dtype) { return Follow(variable, dtype, nullptr, 0); }
  // For the handle of one that `body` gets.
  Uses OfArgument(const Body& body, size_t index, DType dtype) {
    return Follow(*body.arguments[index], dtype, &body, 0);
  }
  // The obstacle that the functions of `site` are to a handle as their argument `index`.
  std::string ObstacleIn(const CallSite& site, int index, DType dtype, int depth = 0);

 private:
  Uses Follow(const Node& source, DType dtype, const Body* body, int depth);
  // Adds the outputs of `use.node` that hand the handle on, or returns an obstacle.
  std::string Receive(const Link& use, DType dtype, int depth, std::vector<Value>& outputs);
  absl::Span<const Link> ReadersOf(Value value);

  const Module* module_;
  int max_nesting_;
  std::vector<bool> needed_;
  absl::node_hash_map<std::tuple<const Function*, int, DType>, Uses> arguments_;
  // By port, since a loop may hand on thousands of handles.
  absl::node_hash_map<const Node*, absl::node_hash_map<int, std::vector<Link>>> readers_;
};

// Such an op gets a plain value even from a reference variable.
bool TakesNoReference(const OpDef& def);

}  // namespace graphfold
