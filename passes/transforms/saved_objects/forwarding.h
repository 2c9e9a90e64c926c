#pragma once

#include <string>
#include <vector>

#include "passes/ir/function.h"

namespace graphfold {

// A signature or a method is often a shell that only calls another function. Shells around one core
// need it optimized only once.
struct Forwarding {
  Function* core;
  // For each argument of the core, the argument of the shell that it gets.
  std::vector<int> arguments;
  // For each result of the shell, the result of the core that it is.
  std::vector<int> results;
  // What inlining the shell would add to the name of its call, as in "/inner/innermost".
  std::string scope;
};

// If `shell` does work of its own, it is its own core.
Forwarding ForwardingOf(Function& shell, const Module& module, int max_nesting);

}  // namespace graphfold
