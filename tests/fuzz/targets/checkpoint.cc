// A checkpoint: one byte for the size of its shard, the shard, and then the index.

#include "passes/io/checkpoint/checkpoint.h"

#include <cstring>

#include "google/protobuf/io/coded_stream.h"
#include "passes/io/checkpoint/checksums.h"
#include "tests/fuzz/fuzzing.h"

namespace graphfold::fuzz {
namespace {

// So that a changed entry is read. The footer begins with the place where the entries end.
void RepairChecksum(std::string& index) {
  constexpr int kFooterSize = 48;
  if (index.size() < kFooterSize) return;
  google::protobuf::io::CodedInputStream footer(
      reinterpret_cast<const uint8_t*>(&index[index.size() - kFooterSize]), kFooterSize);
  uint32_t end = 0;
  if (!footer.ReadVarint32(&end) || end < sizeof(uint32_t) || end > index.size()) return;
  end -= sizeof(uint32_t);
  const uint32_t checksum = StoredChecksum({index.data(), end});
  std::memcpy(&index[end], &checksum, sizeof(checksum));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const google::protobuf::LogSilencer silencer;
  if (size == 0 || size <= data[0]) return 0;
  std::string index(data + 1 + data[0], data + size);
  RepairChecksum(index);
  const ModelBytes model = {
      .parts = {{"c.data-00000-of-00001", Copy(data + 1, data[0])},
                {"c.index", Copy(reinterpret_cast<const uint8_t*>(index.data()), index.size())}}};
  const MemoryBudget budget(1 << 20);
  const absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(model, "c", budget);
  if (!checkpoint.ok()) return 0;
  for (const char* key : {"floats", "sliced", "strings"}) {
    for (const char* slice : {"", "4 2 1,2:-"}) {
      if (const auto tensor = checkpoint->Read(key, slice); tensor.ok())
        tensor->Load(budget).IgnoreError();
    }
  }
  return 0;
}

}  // namespace graphfold::fuzz
