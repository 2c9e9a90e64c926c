// A table is a run of blocks and a footer, which points at an index block, whose
// values point at the data blocks. Each block is followed by a byte that says how
// it is compressed, and a checksum.

#include "passes/io/checkpoint/sorted_table.h"

#include <snappy.h>

#include <utility>

#include "absl/functional/function_ref.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/checkpoint/byte_reader.h"
#include "passes/io/checkpoint/byte_writer.h"
#include "passes/io/checkpoint/checksums.h"

namespace graphfold {
namespace {

constexpr size_t kFooterBytes = 48;
constexpr uint64_t kMagic = 0xdb4775248b80fb57;
constexpr uint8_t kUncompressed = 0;
constexpr uint8_t kSnappy = 1;
// Keys share prefixes, so a small block could otherwise spell out gigabytes of them.
constexpr size_t kMaxKeyBytesPerBlockByte = 64;

// Takes a block's offset and size from `handle`. The block must not start before
// `cursor`, which then moves past it, so that no byte is read twice.
absl::StatusOr<SharedBytes> ReadBlock(const SharedBytes& file, ByteReader& handle, size_t& cursor,
                                      const MemoryBudget& budget) {
  const uint64_t offset = handle.Varint();
  ByteReader reader(file.view());
  reader.Take(offset);
  const absl::string_view stored = reader.Take(handle.Varint());
  const auto compression = reader.Fixed<uint8_t>();
  const auto checksum = reader.Fixed<uint32_t>();
  if (!handle.ok() || !reader.ok() || offset < cursor) {
    return InvalidArgument("a block lies out of place");
  }
  cursor = file.size() - reader.rest().size();
  if (StoredChecksum({stored.data(), stored.size() + 1}) != checksum) {
    return InvalidArgument("a block fails its checksum");
  }
  if (compression == kUncompressed) return file.Share(stored);

  size_t size = 0;
  if (compression == kSnappy && snappy::IsValidCompressedBuffer(stored.data(), stored.size()) &&
      snappy::GetUncompressedLength(stored.data(), stored.size(), &size)) {
    GF_ASSIGN_OR_RETURN(Buffer block, budget.Allocate(size));
    if (snappy::RawUncompress(stored.data(), stored.size(), block.data())) {
      return std::move(block).Freeze();
    }
  }
  return InvalidArgument("a block cannot be decompressed");
}

// A block is its entries, then offsets for searching them, then the count of those.
absl::Status ForEachEntry(
    const SharedBytes& block,
    absl::FunctionRef<absl::Status(const std::string& key, SharedBytes value)> visit) {
  if (block.size() < sizeof(uint32_t)) return InvalidArgument("a block is cut short");
  const uint64_t offsets =
      ByteReader(block.view().substr(block.size() - sizeof(uint32_t))).Fixed<uint32_t>();
  const uint64_t tail = (offsets + 1) * sizeof(uint32_t);
  if (tail > block.size()) return InvalidArgument("a block is cut short");

  ByteReader reader(block.view().substr(0, block.size() - tail));
  std::string key;
  size_t key_bytes = 0;
  while (!reader.rest().empty()) {
    const uint64_t shared_size = reader.Varint();
    const uint64_t own_size = reader.Varint();
    const uint64_t value_size = reader.Varint();
    const absl::string_view own = reader.Take(own_size);
    const absl::string_view value = reader.Take(value_size);
    key_bytes += shared_size;
    if (!reader.ok() || shared_size > key.size() ||
        key_bytes > kMaxKeyBytesPerBlockByte * block.size()) {
      return InvalidArgument("an entry is malformed");
    }
    key.resize(shared_size);
    key.append(own.data(), own.size());
    GF_RETURN_IF_ERROR(visit(key, block.Share(value)));
  }
  return absl::OkStatus();
}

// Appends a block to `file`, and returns its handle. Each key stands whole, and so can be sought.
std::string AppendBlock(const std::map<std::string, std::string>& entries, std::string& file) {
  std::string block;
  std::string offsets;
  for (const auto& [key, value] : entries) {
    AppendFixed<uint32_t>(block.size(), offsets);
    for (const size_t size : {size_t{0}, key.size(), value.size()}) AppendVarint(size, block);
    absl::StrAppend(&block, key, value);
  }
  if (entries.empty()) AppendFixed<uint32_t>(0, offsets);
  block += offsets;
  AppendFixed<uint32_t>(offsets.size() / sizeof(uint32_t), block);
  std::string handle;
  AppendVarint(file.size(), handle);
  AppendVarint(block.size(), handle);
  AppendFixed(kUncompressed, block);
  file += block;
  AppendFixed(StoredChecksum(block), file);
  return handle;
}

}  // namespace

std::string WriteSortedTable(const std::map<std::string, std::string>& table) {
  std::string file;
  const std::string data_handle = AppendBlock(table, file);
  std::string footer = AppendBlock({}, file);
  footer += AppendBlock({{table.rbegin()->first, data_handle}}, file);
  footer.resize(kFooterBytes - sizeof(kMagic));
  AppendFixed(kMagic, footer);
  return file + footer;
}

absl::StatusOr<std::map<std::string, SharedBytes>> ReadSortedTable(const SharedBytes& file,
                                                                   const MemoryBudget& budget) {
  if (file.size() < kFooterBytes ||
      ByteReader(file.view().substr(file.size() - sizeof(kMagic))).Fixed<uint64_t>() != kMagic) {
    return InvalidArgument("it is cut short, or is no index");
  }
  ByteReader footer(file.view().substr(file.size() - kFooterBytes));
  // The first handle is that of filters, which checkpoints do not use.
  footer.Varint();
  footer.Varint();
  size_t index_cursor = 0;
  GF_ASSIGN_OR_RETURN(const SharedBytes index, ReadBlock(file, footer, index_cursor, budget));

  std::map<std::string, SharedBytes> table;
  size_t cursor = 0;
  GF_RETURN_IF_ERROR(ForEachEntry(index, [&](const std::string&, const SharedBytes& place) {
    ByteReader handle(place.view());
    GF_ASSIGN_OR_RETURN(const SharedBytes block, ReadBlock(file, handle, cursor, budget));
    return ForEachEntry(block, [&](const std::string& key, SharedBytes value) {
      table.emplace_hint(table.end(), key, std::move(value));
      return absl::OkStatus();
    });
  }));
  return table;
}

}  // namespace graphfold
