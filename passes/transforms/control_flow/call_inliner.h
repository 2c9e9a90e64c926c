#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "passes/rewrite/pass_context.h"

namespace graphfold {

// Replaces `calls`, and the calls that they make in turn, with the bodies of their
// functions. Nodes that are no calls are passed over. A call that cannot be inlined
// stays, with a note. ResourceExhausted past the limits on nesting and on added nodes.
absl::Status InlineCalls(NodeList calls, PassContext& context);
// The same for those calls, at any depth, of which `is_wanted` holds.
absl::Status InlineCalls(NodeList calls, absl::FunctionRef<bool(const Node&)> is_wanted,
                         PassContext& context);

// Makes `node`, which takes its arguments from input 1 on, a call of the function
// in its attribute `attr`: of a list, the one at `index` or else the last. Returns
// false, and edits nothing, if there is none.
bool TurnIntoCall(const Node& node, absl::string_view attr, int64_t index, Rewriter& rewriter);

}  // namespace graphfold
