#pragma once

#include <array>
#include <vector>

#include "passes/ops/evaluation.h"
#include "passes/ops/op_record.h"

// The records of each family of ops. No op is in two.
namespace graphfold {

std::vector<OpRecord> ElementwiseOps();
std::vector<OpRecord> ReductionOps();
std::vector<OpRecord> ReshapingOps();
std::vector<OpRecord> SlicingOps();
std::vector<OpRecord> NetworkOps();
std::vector<OpRecord> ControlFlowOps();
std::vector<OpRecord> StateOps();

inline constexpr std::array kFamilies = {ElementwiseOps, ReductionOps,   ReshapingOps, SlicingOps,
                                         NetworkOps,     ControlFlowOps, StateOps};

}  // namespace graphfold
