// Ops with state: variables, tables, random numbers, and buffers that are written in place.

#include <random>

#include "passes/ops/families.h"

namespace graphfold {
namespace {

// The node's name is the seed, so that a dropout draws the same numbers in a model and its result.
Tensors DrawUniform(const Evaluation& op) {
  if (op.node().output_type() != DType::kFloat) return {};
  std::seed_seq seed(op.node().name().begin(), op.node().name().end());
  std::mt19937 bits(seed);
  // TensorFlow's numbers have 23 bits too, which keeps 1 + x below 2.
  return op.Compute(op.shapes[0], [&] { return Real(static_cast<double>(bits() >> 9) * 0x1p-23); });
}

}  // namespace

std::vector<OpRecord> StateOps() {
  using enum Op;
  const auto read = [](Op op, ValueForm on_value, ShapeRule rule = nullptr) {
    return OpRecord{.ops = {op}, .traits = kOnlyReadsState, .shape = rule, .on_value = on_value};
  };
  return {
      {{kVariable, kVariableV2}, kIsVariable | kOnlyReadsState},
      {{kVarHandleOp}, kIsVariable | kOnlyReadsState | kMakesHandle},
      read(kReadVariableOp, {kIdentity, "T"}, SameShape),
      read(kResourceGatherNd, {kGatherNd, "Tparams"}),
      read(kVariableShape, {kShape, "T"}),
      {{kAssign, kAssignVariableOp}, kUpdatesVariable | kFillsState},
      {{kAssignAdd, kAssignSub, kAssignAddVariableOp, kAssignSubVariableOp}, kUpdatesVariable},
      {{kInplaceAdd, kInplaceSub, kInplaceUpdate}, kWritesInput | kMayAlias},

      {{kHashTable}, kStaticTable},
      {{kHashTableV2}, kStaticTable | kMakesHandle},
      {{kAnonymousHashTable, kAnonymousMutableDenseHashTable, kAnonymousMutableHashTable,
        kAnonymousMutableHashTableOfTensors},
       kAnonymousTable},
      {{kInitializeTable, kInitializeTableV2, kInitializeTableFromDataset,
        kInitializeTableFromTextFile, kInitializeTableFromTextFileV2, kLookupTableImport,
        kLookupTableImportV2},
       kFillsState},

      RunBy(DrawUniform, {{kRandomUniform}, kDrawsUniform | kOnlyReadsState, ShapeSpelledBy<0>}),
      {{kRandomStandardNormal, kTruncatedNormal}, kOnlyReadsState, ShapeSpelledBy<0>},
      {{kStatelessRandomUniform, kStatelessRandomUniformV2}, kDrawsUniform, ShapeSpelledBy<0>},
      {{kStatelessRandomNormalV2}, 0, ShapeSpelledBy<0>},
  };
}

}  // namespace graphfold
