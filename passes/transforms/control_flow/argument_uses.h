#pragma once

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "passes/analysis/call_site.h"

namespace graphfold {

// What functions do with their arguments, also through the functions that they call. Each
// argument is looked at once, however many calls there are.
class ArgumentUses {
 public:
  ArgumentUses(const Module* module, int max_nesting)
      : module_(module), max_nesting_(max_nesting) {}

  // Whether each turn of `loop`, which has bodies, gives this variable the value that it had.
  bool IsInvariant(const CallSite& loop, int index, int depth = 0);

  // Whether `weights` reach a layer that a batch norm or a scaling follows. Only such a fold is
  // worth a second copy of them.
  bool ReachFoldableLayer(Value weights, int depth = 0);
  bool ReachFoldableLayer(const CallSite& site, int index, int depth = 0);

 private:
  using Argument = std::pair<const Function*, int>;

  const Module* module_;
  int max_nesting_;
  absl::flat_hash_map<Argument, bool> is_invariant_;
  absl::flat_hash_map<Argument, bool> reaches_foldable_layer_;
};

}  // namespace graphfold
