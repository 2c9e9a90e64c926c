#include "passes/io/checkpoint/checkpoint.h"

#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "passes/io/checkpoint/checksums.h"
#include "tests/support/checkpoint_writer.h"

namespace graphfold {
namespace {

using test::CheckpointWriter;
using testing::ElementsAre;
using testing::HasSubstr;

absl::StatusOr<StoredTensor> Read(const std::vector<ModelBytes::Part>& parts,
                                  const std::string& key, const std::string& slice = "") {
  const auto checkpoint = Checkpoint::Open({.parts = parts}, "c", MemoryBudget(1 << 20));
  if (!checkpoint.ok()) return checkpoint.status();
  return checkpoint->Read(key, slice);
}

std::vector<double> ValuesOf(const CheckpointWriter& writer, const std::string& key,
                             const std::string& slice = "") {
  return Read(writer.Parts("c"), key, slice).value().Load(MemoryBudget())->Doubles().value();
}

std::string FaultOf(const CheckpointWriter& writer, const std::string& key = "w",
                    const std::string& slice = "") {
  return std::string(Read(writer.Parts("c"), key, slice).status().message());
}

CheckpointWriter TwoTensors() {
  CheckpointWriter writer;
  writer.Add("slot", "[9.0]");
  writer.Add("w", "[[1.0,2,3],[4,5,6]]");
  return writer;
}

// The tensor "w" of TwoTensors(), as one column and two more that start at `second_start`.
CheckpointWriter InColumns(int64_t second_start = 1) {
  CheckpointWriter writer = TwoTensors();
  const std::pair<Extent, std::string> pieces[] = {{{0, 1}, "[[1.0],[4]]"},
                                                   {{second_start, 2}, "[[2.0,3],[5,6]]"}};
  for (const auto& [columns, values] : pieces) {
    writer.Add(SliceKey("w", {Extent(), columns}), values);
    tf::TensorSliceProto& slice = *writer.entries["w"].add_slices();
    slice.add_extent();
    tf::TensorSliceProto::Extent& extent = *slice.add_extent();
    extent.set_start(columns.start);
    extent.set_length(columns.length);
  }
  writer.entries["w"].clear_size();
  return writer;
}

TEST(Checkpoint, ChecksumsAreMaskedCrc32c) {
  // The CRC-32C of these digits is 0xe3069283.
  EXPECT_EQ(StoredChecksum("123456789"), 0x2507c60dU + 0xa282ead8U);
}

TEST(Checkpoint, ATensorIsAViewOfItsShard) {
  const auto parts = TwoTensors().Parts("c");
  const Tensor tensor = Read(parts, "w").value().Load(MemoryBudget()).value();
  EXPECT_EQ(tensor.bytes().data(), parts[1].bytes.data() + sizeof(float));
  EXPECT_THAT(tensor.shape(), ElementsAre(2, 3));
}

TEST(Checkpoint, DamageCountsOnlyInTheTensorThatIsRead) {
  CheckpointWriter writer = TwoTensors();
  writer.shard[0] ^= 1;
  EXPECT_THAT(FaultOf(writer, "slot"), HasSubstr("'c.data-00000-of-00001' is damaged"));
  EXPECT_THAT(ValuesOf(writer, "w"), ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST(Checkpoint, GivesAnySliceOfAnyPartitioning) {
  for (const CheckpointWriter& writer : {TwoTensors(), InColumns()}) {
    EXPECT_THAT(ValuesOf(writer, "w"), ElementsAre(1, 2, 3, 4, 5, 6));
    EXPECT_THAT(ValuesOf(writer, "w", "2 3 1,1:-"), ElementsAre(4, 5, 6));
    EXPECT_THAT(ValuesOf(writer, "w", "2 3 -:1,2"), ElementsAre(2, 3, 5, 6));
    for (const char* slice : {"2 3 -:2,2", "2 4 -:-", "2 3 -", "2 3 -1,1:-", "x"}) {
      EXPECT_THAT(FaultOf(writer, "w", slice), HasSubstr("has no slice"));
    }
  }
}

TEST(Checkpoint, RefusesSlicesThatDoNotMakeTheTensor) {
  EXPECT_THAT(FaultOf(InColumns(0)), HasSubstr("overlap"));
  EXPECT_THAT(FaultOf(InColumns(2)), HasSubstr("missing or malformed"));
  CheckpointWriter writer = InColumns();
  writer.shard.back() ^= 1;
  EXPECT_THAT(FaultOf(writer), HasSubstr("checksum"));
  writer.entries["w"].mutable_slices()->RemoveLast();
  EXPECT_THAT(FaultOf(writer), HasSubstr("gap"));
}

TEST(Checkpoint, RefusesRecordsThatLie) {
  using Entry = tf::BundleEntryProto;
  const std::pair<void (*)(Entry&), std::string> lies[] = {
      {[](Entry& w) { w.set_offset(-4); }, "past the end"},
      {[](Entry& w) { w.set_size(INT64_MAX); }, "past the end"},
      {[](Entry& w) { w.set_shard_id(-1); }, "malformed"},
      {[](Entry& w) { w.mutable_shape()->add_dim()->set_size(-1); }, "its shape is"},
      {[](Entry& w) { w.mutable_shape()->add_dim()->set_size(1 << 30); }, "tensor 'w'"},
      {[](Entry& w) { w.set_dtype(tf::DT_STRING); }, "checksum"},
      {[](Entry& w) { w.set_dtype(tf::DT_VARIANT); }, "variant"},
  };
  for (const auto& [tell, message] : lies) {
    CheckpointWriter writer = TwoTensors();
    tell(writer.entries["w"]);
    EXPECT_THAT(FaultOf(writer), HasSubstr(message));
  }
}

TEST(Checkpoint, RefusesHeadersThatItCannotFollow) {
  CheckpointWriter writer = TwoTensors();
  writer.header.set_num_shards(INT32_MAX);
  EXPECT_THAT(FaultOf(writer), HasSubstr("'c.data-00000-of-2147483647' is missing"));
  writer.header.mutable_version()->set_min_consumer(2);
  EXPECT_THAT(FaultOf(writer), HasSubstr("newer"));
  writer.header.set_endianness(tf::BundleHeaderProto::BIG);
  EXPECT_THAT(FaultOf(writer), HasSubstr("big-endian"));
}

TEST(Checkpoint, ADamagedIndexNeverGivesOtherValues) {
  auto parts = TwoTensors().Parts("c");
  const std::string index(parts[0].bytes.view());
  for (size_t at = 0; at < index.size(); ++at) {
    parts[0].bytes = SharedBytes(index.substr(0, at));
    EXPECT_THAT(std::string(Read(parts, "w").status().message()), HasSubstr("damaged"));
    std::string flipped = index;
    flipped[at] = static_cast<char>(~flipped[at]);
    parts[0].bytes = SharedBytes(flipped);
    if (const auto tensor = Read(parts, "w"); tensor.ok()) {
      EXPECT_THAT(*tensor->Load(MemoryBudget())->Doubles(), ElementsAre(1, 2, 3, 4, 5, 6));
    }
  }
}

}  // namespace
}  // namespace graphfold
