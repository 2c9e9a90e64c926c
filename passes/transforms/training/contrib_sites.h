#pragma once

#include <vector>

#include "passes/analysis/control_flow.h"
#include "passes/ir/graph.h"
#include "passes/transforms/training/quantizer_site.h"
#include "passes/transforms/training/selection.h"

// The placement `contrib`. Its sites and names follow TensorFlow 1.14's contrib.quantize, so that
// checkpoints pass between its graphs and ours; but AddV2, which that version lacks, counts as Add.
// A new site would be a variable that existing checkpoints lack.
namespace graphfold {

struct LayerSites {
  // The weights and outputs of each layer, in the order that decides their names.
  std::vector<QuantizerSite> sites;
  // Layers with trainable weights that no rule fits.
  NodeList passed_over;
};

LayerSites FindLayerSites(const Graph& graph, const ControlFlow& flow, const SkipList& skipped);

// Whether `node` is a sum or product of a quantized value, and no activation will
// be fused into it.
bool IsQuantizedArithmetic(const Node& node);

}  // namespace graphfold
