#pragma once

#include <cstdint>
#include <vector>

#include "passes/rewrite/pass_context.h"
#include "passes/transforms/training/quantizer_site.h"
#include "passes/transforms/training/selection.h"

// The placement `tflite`: a quantizer wherever an int8 TFLite model rounds a value.
namespace graphfold {

struct Int8Plan {
  struct FloatNode {
    const Node* node;
    // A sentence.
    const char* reason;
  };

  // The quantizers that the graph still lacks, producers first.
  std::vector<QuantizerSite> sites;
  // For each of those, the op that needs it; null if it rounds what a float op or an input gives,
  // or if a converter can do without it.
  NodeList needed_by;
  // What no quantizer would make an int8 op.
  std::vector<FloatNode> float_nodes;
};

Int8Plan PlanInt8(bool is_training, int64_t activation_bits, const SkipList& skipped,
                  PassContext& context);

}  // namespace graphfold
