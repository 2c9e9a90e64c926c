#pragma once

#include "absl/strings/string_view.h"
#include "passes/ir/model.h"

// The op that a loader runs once, before any signature.

namespace graphfold {

inline constexpr char kMainOp[] = "saved_model_main_op";
// The collections that may name it.
inline constexpr const char* kInitCollections[] = {kMainOp, "legacy_init_op", "table_initializer"};

// What those collections name, each once. The model must have a MetaGraph.
NodeList InitOps(const Model& model);

// Makes `name` the only one.
void SetInitOp(absl::string_view name, tf::MetaGraphDef& meta);

}  // namespace graphfold
