#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/control_flow/argument_uses.h"

// The two halves of the pass sink_constants.
namespace graphfold {

// A constant of this size may always be stored once more. The parameters of a batch norm fit.
inline constexpr size_t kSmallConstant = size_t{16} << 10;

// What the pass keeps for all the graphs of a module.
struct SinkingState {
  static SinkingState& Of(PassContext& context) {
    return context.Remembered<SinkingState>(
        SinkingState{ArgumentUses(&context.model(), context.resources().limits.max_nesting)});
  }

  ArgumentUses uses;
  // By the name of a function, with the constants that it was given and the arguments that went.
  absl::flat_hash_map<std::string, Function*> copies;
  std::vector<AttrValue> keyed;
};

// Into the functions that calls, Ifs, Cases and Whiles run.
absl::Status SinkIntoFunctions(PassContext& context);
// Into the loops and branches that are made of Enter, Merge and Switch nodes.
absl::Status SinkIntoFrames(PassContext& context);

}  // namespace graphfold
