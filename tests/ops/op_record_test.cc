#include "passes/ops/op_record.h"

#include <set>

#include "gtest/gtest.h"
#include "passes/ops/families.h"

namespace graphfold {
namespace {

std::vector<OpRecord> AllRecords() {
  std::vector<OpRecord> all;
  for (const auto family : kFamilies) {
    for (OpRecord& record : family()) all.push_back(std::move(record));
  }
  return all;
}

TEST(OpRecords, DescribeEachOpOnce) {
  std::set<Op> described;
  for (const OpRecord& record : AllRecords()) {
    for (const Op op : record.ops) EXPECT_TRUE(described.insert(op).second) << NameOf(op);
  }
}

TEST(OpRecords, HaveWhatTheirPartsRelyOn) {
  for (const OpRecord& record : AllRecords()) {
    SCOPED_TRACE(NameOf(record.ops.front()));
    const bool moves_axes =
        record.crossing.form == Crossing::kAxisMap || record.crossing.form == Crossing::kStack;
    EXPECT_EQ(record.crossing.axes != nullptr, moves_axes);
    EXPECT_TRUE(record.shape != nullptr || (record.evaluate == nullptr && !moves_axes));
    EXPECT_EQ((record.traits & kCallsFunctions) != 0, !record.call.callee_attrs.empty());
  }
}

TEST(OpRecords, LeaveAnUnknownOpWithoutTraits) {
  EXPECT_EQ(RecordOf(Op::kNotInTable).traits, 0);
  EXPECT_TRUE(WritesState(OpDef::Named("CustomOp")));
  EXPECT_FALSE(WritesState(OpDef::Named("ReadVariableOp")));
}

}  // namespace
}  // namespace graphfold
