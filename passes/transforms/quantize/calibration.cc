#include "passes/transforms/quantize/calibration.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "passes/ir/tensor_name.h"

namespace graphfold {
namespace {

absl::StatusOr<std::vector<Value>> FloatOutputs(PassContext& context) {
  std::vector<Value> pending;
  for (const std::string& name : context.model().outputs) {
    GF_ASSIGN_OR_RETURN(pending.emplace_back(), FindValue(context.graph(), name, "output"));
  }
  absl::flat_hash_set<Value> seen;
  std::vector<Value> outputs;
  for (size_t i = 0; i < pending.size(); ++i) {
    const Value value = pending[i];
    if (!seen.insert(value).second || context.constants().IsConstant(value)) continue;
    if (value.dtype() == DType::kFloat) {
      outputs.push_back(value);
    } else if (!value.node->fed() && !HasTrait(*value.node, kMeasuresShape)) {
      pending.insert(pending.end(), value.node->inputs().begin(), value.node->inputs().end());
    }
  }
  return outputs;
}

}  // namespace

absl::StatusOr<Calibration> Calibration::Of(absl::Span<const Feeds> samples, size_t observed,
                                            PassContext& context) {
  const Resources& resources = context.resources();
  Calibration calibration;
  GF_ASSIGN_OR_RETURN(calibration.outputs, FloatOutputs(context));
  GF_ASSIGN_OR_RETURN(const Program program, Program::Compile(context.model(), calibration.outputs,
                                                              samples.front(), resources));
  StatisticsObserver observer(resources);
  for (size_t i = 0; i < samples.size(); ++i) {
    GF_ASSIGN_OR_RETURN(calibration.answers.emplace_back(),
                        program.Run(samples[i], resources, i < observed ? &observer : nullptr));
  }
  calibration.statistics = std::move(observer).Take();
  return calibration;
}

}  // namespace graphfold
