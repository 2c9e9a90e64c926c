#include "passes/transforms/affine/engine.h"

namespace graphfold {

absl::Status FoldAffine(PassContext& context) { return FoldScalings({}, context); }

}  // namespace graphfold
