#include "passes/io/checkpoint/checkpoint.h"

#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "graphfold/tf/tensor_bundle.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/checkpoint/byte_reader.h"
#include "passes/io/checkpoint/byte_writer.h"
#include "passes/io/checkpoint/checksums.h"
#include "passes/io/checkpoint/sorted_table.h"
#include "passes/io/part_names.h"
#include "passes/ir/wire.h"

namespace graphfold {
namespace {

// Gathering compares every two slices.
constexpr size_t kMaxSlices = 4096;

bool Parse(const SharedBytes& bytes, google::protobuf::MessageLite& message) {
  return bytes.size() <= kLargestMessage &&
         message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

using PartsByName = absl::flat_hash_map<absl::string_view, const ModelBytes::Part*>;

absl::StatusOr<const ModelBytes::Part*> FindPart(const PartsByName& parts, absl::string_view name) {
  const auto found = parts.find(name);
  if (found == parts.end()) {
    return InvalidArgument("the checkpoint file ", Quoted(name), " is missing");
  }
  return found->second;
}

absl::StatusOr<std::vector<ModelBytes::Part>> FindShards(const SharedBytes& header_record,
                                                         const PartsByName& parts,
                                                         absl::string_view prefix) {
  tf::BundleHeaderProto header;
  if (!Parse(header_record, header) || header.num_shards() <= 0) {
    return InvalidArgument("the checkpoint's index has no valid header");
  }
  if (header.endianness() != tf::BundleHeaderProto::LITTLE) {
    return InvalidArgument("the checkpoint is big-endian, which graphfold does not read");
  }
  if (header.version().min_consumer() > kBundleVersion) {
    return InvalidArgument("the checkpoint's format is newer than graphfold");
  }
  std::vector<ModelBytes::Part> shards;
  for (int shard = 0; shard < header.num_shards(); ++shard) {
    GF_ASSIGN_OR_RETURN(const ModelBytes::Part* part,
                        FindPart(parts, ShardName(prefix, shard, header.num_shards())));
    shards.push_back(*part);
  }
  return shards;
}

// Strings are stored as their lengths, a checksum of those, and their bytes.
struct StoredStrings {
  std::vector<absl::string_view> values;
  // What follows the lengths.
  absl::string_view tail;
};

std::optional<StoredStrings> SplitStrings(absl::string_view bytes, const Shape& shape) {
  const int64_t count = ElementCount(shape).value_or(0);
  ByteReader reader(bytes);
  for (int64_t i = 0; i < count && reader.ok(); ++i) reader.Varint();
  StoredStrings strings{.tail = reader.rest()};
  reader.Fixed<uint32_t>();
  ByteReader lengths(bytes);
  for (int64_t i = 0; i < count && reader.ok(); ++i) {
    strings.values.push_back(reader.Take(lengths.Varint()));
  }
  if (!reader.ok()) return std::nullopt;
  return strings;
}

// The checksum of strings takes each length as four bytes, not as it is stored.
bool StringsMatch(absl::string_view bytes, const Shape& shape, uint32_t checksum) {
  const std::optional<StoredStrings> strings = SplitStrings(bytes, shape);
  if (!strings) return false;
  std::string summed;
  for (const absl::string_view value : strings->values) AppendFixed<uint32_t>(value.size(), summed);
  absl::StrAppend(&summed, strings->tail);
  return StoredChecksum(summed) == checksum;
}

absl::StatusOr<StoredTensor> StringTensor(const SharedBytes& bytes, const Shape& shape) {
  const std::optional<StoredStrings> strings = SplitStrings(bytes.view(), shape);
  if (!strings) return InvalidArgument("its strings are malformed");
  return StoredTensor::OfStrings(shape, strings->values);
}

int64_t CountOverlap(const Slice& a, const Slice& b) {
  return ElementCount(ShapeOf(Overlap(a, b))).value_or(0);
}

}  // namespace

absl::StatusOr<Checkpoint> Checkpoint::Open(const ModelBytes& model, absl::string_view prefix,
                                            const MemoryBudget& budget) {
  PartsByName parts;
  for (const ModelBytes::Part& part : model.parts) parts[part.name] = &part;
  GF_ASSIGN_OR_RETURN(const ModelBytes::Part* index,
                      FindPart(parts, absl::StrCat(prefix, kIndexSuffix)));
  auto table = ReadSortedTable(index->bytes, budget);
  GF_RETURN_IF_ERROR(WithContext(table.status(), Quoted(index->name) + " is damaged"));

  Checkpoint checkpoint(budget);
  GF_ASSIGN_OR_RETURN(checkpoint.shards_, FindShards((*table)[""], parts, prefix));
  table->erase("");
  for (const auto& [key, record] : *table) {
    absl::StatusOr<Entry> entry = checkpoint.ParseEntry(record);
    if (!entry.ok()) return WithContext(entry.status(), "the checkpoint's tensor " + Quoted(key));
    checkpoint.entries_.emplace(key, *std::move(entry));
  }
  return checkpoint;
}

absl::StatusOr<Checkpoint::Entry> Checkpoint::ParseEntry(const SharedBytes& record) const {
  tf::BundleEntryProto proto;
  if (!Parse(record, proto) || static_cast<size_t>(proto.shard_id()) >= shards_.size()) {
    return InvalidArgument("its record in the index is malformed");
  }
  Entry entry{.dtype = static_cast<DType>(proto.dtype()),
              .shard = proto.shard_id(),
              .checksum = proto.crc32c()};
  for (const auto& dim : proto.shape().dim()) entry.shape.push_back(dim.size());
  if (!ElementCount(entry.shape)) return InvalidArgument("its shape is ", ShapeText(entry.shape));
  for (const tf::TensorSliceProto& saved : proto.slices()) {
    Slice& slice = entry.slices.emplace_back();
    for (const auto& extent : saved.extent()) {
      slice.push_back({extent.start(), extent.has_length() ? extent.length() : Extent::kAll});
    }
  }
  const ModelBytes::Part& shard = shards_[entry.shard];
  ByteReader reader(shard.bytes.view());
  reader.Take(proto.offset());
  entry.bytes = shard.bytes.Share(reader.Take(proto.size()));
  if (!reader.ok()) {
    return InvalidArgument("it lies past the end of ", Quoted(shard.name),
                           ", which is cut short at ", shard.bytes.size(), " bytes");
  }
  return entry;
}

absl::Status Checkpoint::VerifyChecksum(const Entry& entry) const {
  const absl::string_view bytes = entry.bytes.view();
  if (entry.dtype == DType::kVariant) return InvalidArgument("no constant can hold a variant");
  if (entry.dtype == DType::kString ? StringsMatch(bytes, entry.shape, entry.checksum)
                                    : StoredChecksum(bytes) == entry.checksum) {
    return absl::OkStatus();
  }
  return InvalidArgument("it fails its checksum, so ", Quoted(shards_[entry.shard].name),
                         " is damaged");
}

absl::StatusOr<StoredTensor> Checkpoint::Read(absl::string_view key,
                                              absl::string_view slice_text) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) {
    return InvalidArgument("the checkpoint has no tensor ", Quoted(key));
  }
  const Entry& entry = found->second;
  const auto read = [&]() -> absl::StatusOr<StoredTensor> {
    const std::optional<Slice> wanted = ParseSlice(slice_text, entry.shape);
    if (!wanted) {
      return InvalidArgument("its shape ", ShapeText(entry.shape), " has no slice ",
                             Quoted(slice_text));
    }
    GF_ASSIGN_OR_RETURN(const std::vector<Piece> pieces, PiecesOf(key, entry));
    return Gather(pieces, *wanted);
  };
  absl::StatusOr<StoredTensor> tensor = read();
  if (tensor.ok()) return tensor;
  return WithContext(tensor.status(), "the checkpoint's tensor " + Quoted(key));
}

std::vector<std::string> Checkpoint::KeysStartingWith(absl::string_view prefix) const {
  std::vector<std::string> keys;
  for (auto entry = entries_.lower_bound(prefix);
       entry != entries_.end() && absl::StartsWith(entry->first, prefix); ++entry) {
    keys.push_back(entry->first);
  }
  return keys;
}

absl::StatusOr<std::vector<Checkpoint::Piece>> Checkpoint::PiecesOf(absl::string_view key,
                                                                    const Entry& entry) const {
  if (entry.slices.size() > kMaxSlices) return PastLimit("it has over ", kMaxSlices, " slices");
  std::vector<Piece> pieces;
  if (entry.slices.empty()) {
    Piece& whole = pieces.emplace_back(Piece{.entry = &entry});
    for (const int64_t size : entry.shape) whole.slice.push_back({0, size});
  }
  for (const Slice& saved : entry.slices) {
    const std::optional<Slice> slice = Within(saved, entry.shape);
    const auto found = entries_.find(SliceKey(key, saved));
    if (!slice || found == entries_.end() || found->second.dtype != entry.dtype ||
        found->second.shape != ShapeOf(*slice)) {
      return InvalidArgument("one of its slices is missing or malformed");
    }
    pieces.push_back({*slice, &found->second});
  }
  return pieces;
}

absl::StatusOr<StoredTensor> Checkpoint::Gather(const std::vector<Piece>& pieces,
                                                const Slice& wanted) const {
  const DType dtype = pieces.front().entry->dtype;
  for (const auto& [slice, entry] : pieces) {
    if (slice != wanted) continue;
    GF_RETURN_IF_ERROR(VerifyChecksum(*entry));
    if (dtype == DType::kString) return StringTensor(entry->bytes, entry->shape);
    return Tensor::View(dtype, entry->shape, entry->bytes);
  }
  const int64_t count = CountOverlap(wanted, wanted);
  int64_t covered = 0;
  for (const Piece& piece : pieces) {
    GF_RETURN_IF_ERROR(Tensor::View(dtype, piece.entry->shape, piece.entry->bytes).status());
    covered += CountOverlap(piece.slice, wanted);
    for (const Piece* earlier = pieces.data(); earlier != &piece; ++earlier) {
      if (CountOverlap(earlier->slice, piece.slice) > 0)
        return InvalidArgument("its slices overlap");
    }
  }
  if (covered != count) return InvalidArgument("its slices leave a gap");
  GF_ASSIGN_OR_RETURN(Buffer gathered, budget_.Allocate(count * SizeOf(dtype)));
  for (const auto& [slice, entry] : pieces) {
    if (CountOverlap(slice, wanted) == 0) continue;
    GF_RETURN_IF_ERROR(VerifyChecksum(*entry));
    CopyOverlap(slice, entry->bytes.data(), wanted, gathered.data(), SizeOf(dtype));
  }
  return Tensor::View(dtype, ShapeOf(wanted), std::move(gathered).Freeze());
}

}  // namespace graphfold
