#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/training/node_maker.h"
#include "passes/transforms/training/quantizer_site.h"
#include "passes/transforms/training/schedule.h"
#include "passes/transforms/training/variables.h"

namespace graphfold {

// Adds FakeQuantWithMinMaxVars nodes, and the variables for those ranges that are stored. In
// training, each run updates such a range before it uses it.
class Quantizers {
 public:
  struct Options {
    int64_t weight_bits = 8;
    int64_t activation_bits = 8;
    // Whether min = -max, as the signed kernels of TFLite demand.
    bool symmetric_weights = false;
    bool is_training = true;
    // Of the moving average of an activation's extremes.
    double range_decay = 0.999;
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
  Value Bound(const QuantizerSite& site, Value input, const std::string& scope, const End& end);
  Value Extreme(const QuantizerSite& site, Value input, const End& end,
                const NodeMaker& make) const;
  Value Averaged(Value latest, const std::string& scope, const End& end, const NodeMaker& make);
  NewVariable AddVariable(const std::string& name, double initial_value);

  Options options_;
  Rewriter& rewriter_;
  // Where the graph keeps its own variables, which may be a parameter server.
  absl::string_view variable_device_;
  std::vector<NewVariable> variables_;
  absl::flat_hash_map<std::string, int> last_suffix_;
  absl::flat_hash_map<std::pair<Value, bool>, Value> quantized_parameters_;
  // The ends of the range that each value is rounded to.
  absl::flat_hash_map<Value, std::pair<Value, Value>> ranges_;
};

}  // namespace graphfold
