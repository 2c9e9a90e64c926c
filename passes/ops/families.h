#pragma once

#include <array>
#include <vector>

#include "passes/ops/evaluation.h"
#include "passes/ops/op_record.h"

// The records of each family of ops. No op is in two.
namespace graphfold {

inline OpRecord WithAxes(AxisForm axes, OpRecord record) {
  record.axes = axes;
  return record;
}

inline OpRecord RunBy(Evaluator run, OpRecord record) {
  record.run = run;
  return record;
}

std::vector<OpRecord> ElementwiseOps();
std::vector<OpRecord> ReductionOps();
std::vector<OpRecord> ReshapingOps();
std::vector<OpRecord> SlicingOps();
std::vector<OpRecord> SparseOps();
std::vector<OpRecord> TensorListOps();
std::vector<OpRecord> NetworkOps();
std::vector<OpRecord> ControlFlowOps();
std::vector<OpRecord> StateOps();

inline constexpr std::array kFamilies = {ElementwiseOps, ReductionOps,   ReshapingOps,
                                         SlicingOps,     SparseOps,      TensorListOps,
                                         NetworkOps,     ControlFlowOps, StateOps};

}  // namespace graphfold
