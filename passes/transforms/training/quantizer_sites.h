#pragma once

#include <string>
#include <vector>

#include "passes/analysis/control_flow.h"
#include "passes/ir/graph.h"

// Where fake quantization goes, and under which names. Both follow TensorFlow
// 1.14's contrib.quantize, so that checkpoints pass between its graphs and ours;
// but AddV2, which that version lacks, counts as Add.
namespace graphfold {

struct QuantizerSite {
  // The name scope of the quantizer, unless that is taken.
  std::string scope;
  Value value;
  // If the value is a layer's weights, that layer.
  const Node* layer = nullptr;
  double initial_min = -6;
};

struct LayerSites {
  // The weights and outputs of each layer, in the order that decides their names.
  std::vector<QuantizerSite> sites;
  // Layers with trainable weights that no rule fits.
  NodeList passed_over;
};

LayerSites FindLayerSites(const Graph& graph, const ControlFlow& flow);

// Whether `node` is a sum or product of a quantized value, and no activation will
// be fused into it.
bool IsQuantizedArithmetic(const Node& node);

// Whether a quantizer reads `value`, directly or reshaped.
bool ReachesQuantizer(Value value);

}  // namespace graphfold
