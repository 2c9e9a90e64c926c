#include "passes/analysis/patterns.h"
#include "passes/transforms/spellings/neighbours.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

using enum Op;

// Grappler drops a Neg too, which makes no ties.
const Node& OperandOf(const Node& arg_max) {
  return SourceOf(arg_max.input(0), {kIdentity, kStopGradient, kPreventGradient, kNeg});
}

// Grappler drops the monotonic ops that it knows, but for those that it hopes to fuse.
bool IsDropped(const Node& node) {
  if (IsOneOf(node, {kRelu, kRelu6})) {
    const Node& before = *node.input(0).node;
    return !IsOneOf(before, {kBiasAdd, kFusedBatchNorm, kFusedBatchNormV2, kFusedBatchNormV3});
  }
  return IsOneOf(node,
                 {kElu,   kSelu,  kSigmoid, kTanh,  kSoftplus, kSoftsign, kErf,   kErfc, kExp,
                  kExpm1, kLog,   kLog1p,   kSqrt,  kRsqrt,    kCeil,     kFloor, kRint, kSign,
                  kAcos,  kAcosh, kAsin,    kAsinh, kAtan,     kAtanh,    kSinh});
}

}  // namespace

bool MayFollowMonotonicOp(const Node& arg_max) {
  const Node& source = OperandOf(arg_max);
  // Grappler inlines calls first.
  return IsDropped(source) ||
         IsOneOf(source, {k_Arg, kPartitionedCall, kStatefulPartitionedCall, kNotInTable});
}

// ArgMax(Relu(x)) => ArgMax(Snapshot(Relu(x)))
bool KeepTiesBeforeArgMax(const Node& arg_max, PassContext& context) {
  if (!IsDropped(OperandOf(arg_max))) return false;
  InsertSnapshot(arg_max, 0, context.rewriter());
  return true;
}

}  // namespace graphfold
