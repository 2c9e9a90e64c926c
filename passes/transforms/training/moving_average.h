#pragma once

#include <optional>

#include "passes/ir/node.h"

namespace graphfold {

// A variable that follows a batch statistic, and the edge at which to stop that.
struct MovingAverage {
  // The one that `statistic` updates, in any of three spellings:
  //
  //   AssignSub(variable, Mul(Sub(variable, statistic), rate))
  //   Assign(variable, Add(Mul(variable, decay), Mul(statistic, rate)))
  //   Assign(variable, statistic), where a fused op has done the averaging
  //
  // Nothing if there is none, or more than one.
  static std::optional<MovingAverage> Of(Value statistic);

  const Node* variable = nullptr;
  // The node that writes it.
  const Node* update = nullptr;
  // The input that holds the rate, in the first spelling, or else the new value.
  Link valve;
  bool valve_is_rate = false;
};

}  // namespace graphfold
