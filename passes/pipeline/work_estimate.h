#pragma once

#include <optional>

#include "graphfold/v1/report.pb.h"
#include "passes/base/resources.h"
#include "passes/ir/model.h"

namespace graphfold {

// What computing the outputs of `model` takes, by the shapes that are known. Nothing for a model
// of so many nodes that the estimate would take as long as its optimization.
std::optional<v1::WorkEstimate> EstimateWork(const Model& model, const Resources& resources);

}  // namespace graphfold
