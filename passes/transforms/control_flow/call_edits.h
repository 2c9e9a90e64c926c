#pragma once

#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/types/span.h"
#include "passes/analysis/call_site.h"
#include "passes/rewrite/rewriter.h"

namespace graphfold {

// Whether each function of `site` has a body, whose arguments and results fit the node.
bool HasBodies(const CallSite& site, const Module& module);

struct TensorType {
  DType dtype = DType::kInvalid;
  PartialShape shape;
};

// By the index of an argument: its new type, or nothing if it goes.
using ArgumentChanges = absl::btree_map<int, std::optional<TensorType>>;

// Changes the arguments of `body`, and if it `is_loop_body` the results in their places. One that
// goes must have no reader but such a result.
void ChangeSignature(Body& body, bool is_loop_body, const ArgumentChanges& changes,
                     Rewriter& rewriter);

// Makes the node of `site` call `callees`, which have had these changes. An output of a loop that
// goes must have no readers, and no later one may be requested.
void Retarget(const CallSite& site, absl::Span<Function* const> callees,
              const ArgumentChanges& changes, Rewriter& rewriter);

}  // namespace graphfold
