#include "passes/transforms/control_flow/sinking.h"

namespace graphfold {

// A constant that stands where it is read is one to the folds there.
absl::Status SinkConstants(PassContext& context) {
  GF_RETURN_IF_ERROR(SinkIntoFrames(context));
  return SinkIntoFunctions(context);
}

}  // namespace graphfold
