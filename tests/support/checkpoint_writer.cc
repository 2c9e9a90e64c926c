#include "tests/support/checkpoint_writer.h"

#include <cstdint>

#include "passes/io/checkpoint/sorted_table.h"
#include "tests/support/graph_text.h"

namespace graphfold::test {
namespace {

template <typename T>
void AppendBytesOf(T value, std::string& out) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void AppendVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

// Appends a block of the index to `file`, and returns its handle.
std::string AppendBlock(const std::map<std::string, std::string>& entries, std::string& file) {
  std::string block;
  for (const auto& [key, value] : entries) {
    for (const size_t size : {size_t{0}, key.size(), value.size()}) AppendVarint(size, block);
    block += key + value;
  }
  AppendBytesOf<uint32_t>(0, block);
  AppendBytesOf<uint32_t>(1, block);
  std::string handle;
  AppendVarint(file.size(), handle);
  AppendVarint(block.size(), handle);
  block.push_back('\0');
  file += block;
  AppendBytesOf(StoredChecksum(block), file);
  return handle;
}

}  // namespace

tf::BundleEntryProto& CheckpointWriter::Add(const std::string& key, const std::string& literal) {
  const Array array = ParseLiteral(literal, kF32, key).array;
  tf::BundleEntryProto& entry = entries[key];
  entry.set_dtype(tf::DT_FLOAT);
  for (const int64_t size : array.dims) entry.mutable_shape()->add_dim()->set_size(size);
  std::string bytes;
  for (const double value : array.values) AppendBytesOf(static_cast<float>(value), bytes);
  entry.set_offset(std::ssize(shard));
  entry.set_size(std::ssize(bytes));
  entry.set_crc32c(StoredChecksum(bytes));
  shard += bytes;
  return entry;
}

std::vector<ModelBytes::Part> CheckpointWriter::Parts(const std::string& prefix) const {
  std::map<std::string, std::string> records = {{"", header.SerializeAsString()}};
  for (const auto& [key, entry] : entries) records[key] = entry.SerializeAsString();
  std::string index;
  const std::string data_handle = AppendBlock(records, index);
  std::string footer = AppendBlock({}, index);
  footer += AppendBlock({{"\xff", data_handle}}, index);
  footer.resize(40);
  AppendBytesOf<uint64_t>(0xdb4775248b80fb57, footer);
  return {{prefix + ".index", SharedBytes(index + footer)},
          {prefix + ".data-00000-of-00001", SharedBytes(shard)}};
}

}  // namespace graphfold::test
