#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/io/graph_def/node_def.h"
#include "passes/ir/function.h"

// Reads the bodies of functions.
namespace graphfold {

// The body of `function`, verified, and read at the first call. Null if the function is damaged,
// reads the outputs of a custom op, or has attributes, and so another body for each call.
Body* BodyOf(Function& function, const Module& module);

// A new body for a call with these attributes; null as above.
std::unique_ptr<Body> Instantiate(Function& function, absl::Span<const Attr> call_attrs,
                                  const Module& module);

// Whether the function has this attribute, and it is true.
bool HasFlag(Function& function, const char* name);

// The nodes of `function` as it was read, as views of its bytes.
absl::StatusOr<std::vector<StoredNode>> ReadFunctionNodes(const Function& function);

}  // namespace graphfold
