#pragma once

#include <optional>
#include <vector>

#include "passes/ir/function.h"

namespace graphfold {

// One view of the nodes that hand their inputs to functions: a call, an If, a Case or a While.
struct CallSite {
  // Nothing for any other node, and if a function is not in the library.
  static std::optional<CallSite> Of(const Node& node, const Library& library);

  int argument_count() const { return node->input_count() - first_argument; }
  Value argument(int index) const { return node->input(first_argument + index); }
  // Whether `callee`, one of `callees`, returns the arguments of the next turn.
  bool IsLoopBody(size_t callee) const { return is_loop && callee + 1 == callees.size(); }

  const Node* node = nullptr;
  int first_argument = 0;
  bool is_loop = false;
  // For a loop, its condition and then its body.
  std::vector<Function*> callees;
};

// Null unless `node` does nothing but run one function of the library.
Function* PlainCallee(const Node& node, const Library& library);

// The call sites of `graph`, producers first.
std::vector<CallSite> CallSitesOf(const Graph& graph, const Library& library);

}  // namespace graphfold
