#include "passes/io/checkpoint/checkpoint_writer.h"

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "graphfold/tf/tensor_bundle.pb.h"
#include "passes/base/status_macros.h"
#include "passes/io/checkpoint/byte_writer.h"
#include "passes/io/checkpoint/checkpoint.h"
#include "passes/io/checkpoint/checksums.h"
#include "passes/io/checkpoint/sorted_table.h"
#include "passes/ir/shape_proto.h"

namespace graphfold {
namespace {

constexpr uint32_t kFixed32 = 5;

using Checksum = std::function<uint32_t()>;

struct Entry {
  // A BundleEntryProto, but for its checksum.
  std::string record;
  Checksum checksum;
};

Checksum AppendArray(const StoredTensor& tensor, Rope& shard) {
  Rope content;
  tensor.AppendContent(content);
  const auto summed = std::make_shared<const SummedBytes>(std::move(content));
  shard.Append(summed);
  return [summed] { return summed->Checksum(); };
}

// Their lengths, a checksum of those, and their bytes. Checksums take each length as four bytes.
Checksum AppendStrings(const StoredTensor& tensor, Rope& shard) {
  std::string stored_lengths;
  std::string summed_lengths;
  std::string bytes;
  for (const std::string& value : tensor.Strings()) {
    AppendVarint(value.size(), stored_lengths);
    AppendFixed<uint32_t>(value.size(), summed_lengths);
    bytes += value;
  }
  std::string tail;
  AppendFixed(StoredChecksum(summed_lengths), tail);
  tail += bytes;
  shard.Append(SharedBytes(stored_lengths + tail));
  return [checksum = StoredChecksum(summed_lengths + tail)] { return checksum; };
}

Entry AppendTensor(const StoredTensor& tensor, size_t shard_bytes, std::vector<Rope>& shards) {
  if (shards.empty() || shards.back().size() >= shard_bytes) shards.emplace_back();
  Rope& shard = shards.back();
  tf::BundleEntryProto record;
  record.set_shard_id(static_cast<int>(shards.size()) - 1);
  record.set_dtype(static_cast<tf::DataType>(tensor.dtype()));
  *record.mutable_shape() = ShapeProto(tensor.shape());
  record.set_offset(static_cast<int64_t>(shard.size()));
  Checksum checksum = tensor.is_array() ? AppendArray(tensor, shard) : AppendStrings(tensor, shard);
  record.set_size(static_cast<int64_t>(shard.size()) - record.offset());
  return {record.SerializeAsString(), std::move(checksum)};
}

// Protobuf would leave out a checksum of zero, and the size of the index must be known before.
std::string IndexOf(const std::map<std::string, Entry>& entries, size_t shards,
                    bool with_checksums) {
  tf::BundleHeaderProto header;
  header.set_num_shards(static_cast<int>(shards));
  header.mutable_version()->set_producer(kBundleVersion);
  std::map<std::string, std::string> table = {{"", header.SerializeAsString()}};
  for (const auto& [key, entry] : entries) {
    std::string& record = table.emplace(key, entry.record).first->second;
    AppendVarint(tf::BundleEntryProto::kCrc32CFieldNumber << 3 | kFixed32, record);
    AppendFixed<uint32_t>(with_checksums ? entry.checksum() : 0, record);
  }
  return WriteSortedTable(table);
}

}  // namespace

absl::StatusOr<CheckpointRopes> WriteCheckpoint(const CheckpointContents& contents,
                                                size_t shard_bytes) {
  CheckpointRopes ropes;
  std::map<std::string, Entry> entries;
  for (const auto& [key, tensor] : contents.tensors)
    entries[key] = AppendTensor(tensor, shard_bytes, ropes.shards);
  if (!contents.object_graph.empty()) {
    GF_ASSIGN_OR_RETURN(const StoredTensor objects,
                        StoredTensor::OfStrings({}, {contents.object_graph}));
    entries[std::string(kObjectGraphKey)] = AppendTensor(objects, shard_bytes, ropes.shards);
  }
  const size_t shards = ropes.shards.size();
  const size_t index_size = IndexOf(entries, shards, /*with_checksums=*/false).size();
  ropes.index.Append(
      std::make_shared<const DeferredBytes>(index_size, [shards, entries = std::move(entries)] {
        return IndexOf(entries, shards, /*with_checksums=*/true);
      }));
  return ropes;
}

}  // namespace graphfold
