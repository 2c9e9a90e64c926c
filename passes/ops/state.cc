// Ops with state: variables, tables, random numbers, and buffers that are written in place.

#include "passes/ops/families.h"

namespace graphfold {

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

      {{kRandomUniform}, kDrawsUniform | kOnlyReadsState, ShapeSpelledBy<0>},
      {{kRandomStandardNormal, kTruncatedNormal}, kOnlyReadsState, ShapeSpelledBy<0>},
      {{kStatelessRandomUniform, kStatelessRandomUniformV2}, kDrawsUniform, ShapeSpelledBy<0>},
      {{kStatelessRandomNormalV2}, 0, ShapeSpelledBy<0>},
  };
}

}  // namespace graphfold
