#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

PassRun Scaled(const std::string& input_shape, const std::string& factors) {
  return RunPasses("fold_affine", "x = Placeholder() f32" + input_shape +
                                      "; layer = MatMul(x, rand[3,2]); fetch y = Mul(layer, " +
                                      factors + ")");
}

TEST(RepeatedConstants, FoldIfTheyVaryOnlyByChannel) {
  EXPECT_THAT(Scaled("[2,3]", "f32[2,2]{2,3,2,3}"), Becomes("y = MatMul(x, f32[3,2])"));
  EXPECT_THAT(Scaled("[2,3]", "f32[2,2]{2}"), Becomes("y = MatMul(x, f32[3,2])"));
}

TEST(RepeatedConstants, StayIfTheyVaryOtherwiseOrMayBroadcast) {
  EXPECT_THAT(Scaled("[2,3]", "f32[2,2]{2,2,3,3}"), IsUnchanged());
  EXPECT_THAT(Scaled("[2,3]", "f32[2,2]{2,3,2,4}"), IsUnchanged());
  EXPECT_THAT(Scaled("[1,3]", "f32[2,2]{2,3,2,3}"), IsUnchanged());
  EXPECT_THAT(Scaled("[?,3]", "f32[2,2]{2,3,2,3}"), IsUnchanged());
}

}  // namespace
}  // namespace graphfold
