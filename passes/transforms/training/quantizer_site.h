#pragma once

#include <optional>
#include <string>

#include "passes/ir/graph.h"

namespace graphfold {

// A value that is to be rounded, and where its range comes from.
struct QuantizerSite {
  enum class Range {
    // A moving average of each batch's extremes, in variables that start at `min` and `max`.
    kAveraged,
    // The extremes in the latest training run, also in variables.
    kStoredExtremes,
    // The extremes in this run.
    kExtremes,
    // `min` and `max`.
    kFixed,
    // That of the earlier site whose value is `range_source`.
    kShared,
  };

  // The name scope of the quantizer, unless that is taken.
  std::string scope;
  Value value;
  Range range = Range::kAveraged;
  double min = -6;
  double max = 6;
  Value range_source;
  // For a parameter, the one edge that gets it rounded.
  std::optional<Link> reader;
  bool is_weights = false;
  // For an activation, the readers that go on getting it as it is.
  NodeList float_readers;
};

// Whether `node` is the Select that a delay puts after a quantizer, which is its input 1.
bool IsDelay(const Node& node);

// Whether `value` comes from a quantizer, directly or rearranged.
bool IsQuantized(Value value);

// Whether a quantizer reads `value`, directly or reshaped.
bool ReachesQuantizer(Value value);

}  // namespace graphfold
