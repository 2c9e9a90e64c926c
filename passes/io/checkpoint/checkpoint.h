#pragma once

#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "passes/base/memory_budget.h"
#include "passes/io/checkpoint/tensor_slice.h"
#include "passes/io/model_bytes.h"
#include "passes/ir/stored_tensor.h"

namespace graphfold {

inline constexpr int kBundleVersion = 1;
// A checkpoint of TensorFlow 2 holds a serialized TrackableObjectGraph under this key.
inline constexpr absl::string_view kObjectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH";

// The tensors of a TensorFlow checkpoint: an index, and shards of plain bytes.
class Checkpoint {
 public:
  // Reads the index among the parts of `model` whose names start with `prefix`.
  // InvalidArgument, naming the part, if it is damaged or a shard is missing or short.
  static absl::StatusOr<Checkpoint> Open(const ModelBytes& model, absl::string_view prefix,
                                         const MemoryBudget& budget);

  bool Has(absl::string_view key) const { return entries_.contains(key); }
  std::vector<std::string> KeysStartingWith(absl::string_view prefix) const;

  // The tensor `key`, or the slice of it that ParseSlice() makes of `slice_text`.
  // Numbers stay a view of their shard, unless they must be gathered from slices.
  // Verifies the checksums of what it reads. Thread-safe.
  absl::StatusOr<StoredTensor> Read(absl::string_view key, absl::string_view slice_text) const;

 private:
  struct Entry {
    DType dtype = DType::kInvalid;
    Shape shape;
    // If there are any, the values lie in their entries instead.
    std::vector<Slice> slices;
    SharedBytes bytes;
    int shard = 0;
    uint32_t checksum = 0;
  };
  struct Piece {
    Slice slice;
    const Entry* entry;
  };

  explicit Checkpoint(MemoryBudget budget) : budget_(std::move(budget)) {}

  absl::StatusOr<Entry> ParseEntry(const SharedBytes& record) const;
  absl::Status VerifyChecksum(const Entry& entry) const;
  absl::StatusOr<std::vector<Piece>> PiecesOf(absl::string_view key, const Entry& entry) const;
  absl::StatusOr<StoredTensor> Gather(const std::vector<Piece>& pieces, const Slice& wanted) const;

  MemoryBudget budget_;
  std::vector<ModelBytes::Part> shards_;
  absl::btree_map<std::string, Entry> entries_;
};

}  // namespace graphfold
