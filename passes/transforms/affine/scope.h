#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "passes/ir/op.h"

namespace graphfold {

// Some of the ops that the engine knows; by default, all of them.
struct OpSelection {
  bool Has(Op op) const { return !only || std::ranges::find(*only, op) != only->end(); }

  std::optional<std::vector<Op>> only;
};

inline OpSelection Only(std::vector<Op> ops) { return {std::move(ops)}; }

// What part of the engine a pass uses. The defaults are the whole.
struct FoldScope {
  // The ops that scale or shift, those that they may cross, and those that absorb them.
  OpSelection steps;
  OpSelection crossings;
  OpSelection layers;
  // Whether what no earlier layer takes goes into later ones, or else is shortened.
  bool treats_leftovers = true;
  // Whether a layer is left alone if its data is constant too.
  bool spares_constant_layers = false;
  // Whether the scaling, its constant and the layer must be on one device.
  bool needs_one_device = false;
  // Whether weights that nothing else reads keep their node.
  bool reuses_weights = true;
  // Whether a BiasAdd is made even of zeros.
  bool keeps_zero_bias = false;
  // After the layer's name, these name new constants.
  absl::string_view weights_suffix = "/folded_weights";
  absl::string_view bias_suffix = "/folded_bias";
};

}  // namespace graphfold
