#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/training/node_maker.h"
#include "passes/transforms/training/quantizer_sites.h"
#include "passes/transforms/training/schedule.h"
#include "passes/transforms/training/variables.h"

namespace graphfold {

// Adds FakeQuantWithMinMaxVars nodes, with variables for their ranges. In training,
// each run first sets the range of weights to their extremes, and moves that of an
// activation towards the batch's.
class Quantizers {
 public:
  struct Options {
    int64_t weight_bits = 8;
    int64_t activation_bits = 8;
    // Whether min = -max, as the signed kernels of TFLite demand.
    bool symmetric_weights = false;
    bool is_training = true;
    // Until this is reached, ranges are learned but values pass unchanged.
    std::optional<StepTest> start;
  };

  Quantizers(const Options& options, PassContext& context);

  // Does nothing if the value is quantized already.
  void Insert(const QuantizerSite& site);

  const std::vector<NewVariable>& variables() const { return variables_; }

 private:
  // One end of a range: "min" or "max".
  struct End;

  Value Quantized(const QuantizerSite& site);
  std::string FreeScope(const std::string& scope);
  Value Bound(const QuantizerSite& site, const std::string& scope, const End& end);
  Value Averaged(Value latest, const std::string& scope, const End& end, const NodeMaker& make);
  NewVariable AddVariable(const std::string& name, double initial_value);

  Options options_;
  Rewriter& rewriter_;
  // Where the graph keeps its own variables, which may be a parameter server.
  absl::string_view variable_device_;
  std::vector<NewVariable> variables_;
  absl::flat_hash_map<std::string, int> last_suffix_;
  absl::flat_hash_map<std::pair<const Node*, int>, Value> quantized_weights_;
};

}  // namespace graphfold
