#include "passes/analysis/patterns.h"
#include "passes/transforms/spellings/neighbours.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

using enum Op;

const Node& SourceOf(const Node& arg_max) {
  return *Behind(arg_max.input(0), {kIdentity, kStopGradient, kPreventGradient}).node;
}

// The monotonic ops that Grappler knows, but for Neg, which makes no ties.
bool IsDropped(const Node& node) {
  return IsOneOf(node,
                 {kRelu, kRelu6, kElu,   kSelu,  kSigmoid, kTanh,  kSoftplus, kSoftsign, kErf,
                  kErfc, kExp,   kExpm1, kLog,   kLog1p,   kSqrt,  kRsqrt,    kCeil,     kFloor,
                  kRint, kSign,  kAcos,  kAcosh, kAsin,    kAsinh, kAtan,     kAtanh,    kSinh});
}

}  // namespace

bool MayFollowMonotonicOp(const Node& arg_max) {
  const Node& source = SourceOf(arg_max);
  // Grappler inlines calls first.
  return IsDropped(source) ||
         IsOneOf(source, {k_Arg, kPartitionedCall, kStatefulPartitionedCall, kNotInTable});
}

// ArgMax(Relu(x)) => ArgMax(Snapshot(Relu(x)))
bool KeepTiesBeforeArgMax(const Node& arg_max, PassContext& context) {
  if (!IsDropped(SourceOf(arg_max))) return false;
  InsertSnapshot(arg_max, 0, context.rewriter());
  return true;
}

}  // namespace graphfold
