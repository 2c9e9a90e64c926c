#pragma once

#include "absl/status/statusor.h"
#include "graphfold/v1/model.pb.h"
#include "passes/base/resources.h"
#include "passes/ir/model.h"
#include "passes/rewrite/pass_arguments.h"

namespace graphfold {

// The shapes of `options`, as the arguments of SetShapes.
absl::StatusOr<PassArguments> ShapesToSet(const v1::OptimizeOptions& options, const Model& model);

// An input may declare less than its layers need. InvalidArgument, with both shapes, if a layer,
// a reshape or an elementwise op of the main graph is sure to fail on what it gets.
absl::Status CheckShapesFit(const Model& model, const Resources& resources);

}  // namespace graphfold
