#include "tests/support/checkpoint_writer.h"

#include <cstdint>

#include "passes/io/checkpoint/byte_writer.h"
#include "passes/io/checkpoint/checksums.h"
#include "passes/io/checkpoint/sorted_table.h"
#include "tests/support/graph_text.h"

namespace graphfold::test {

tf::BundleEntryProto& CheckpointWriter::Add(const std::string& key, const std::string& literal) {
  const Array array = ParseLiteral(literal, kF32, key).array;
  tf::BundleEntryProto& entry = entries[key];
  entry.set_dtype(tf::DT_FLOAT);
  for (const int64_t size : array.dims) entry.mutable_shape()->add_dim()->set_size(size);
  std::string bytes;
  for (const double value : array.values) AppendFixed(static_cast<float>(value), bytes);
  entry.set_offset(std::ssize(shard));
  entry.set_size(std::ssize(bytes));
  entry.set_crc32c(StoredChecksum(bytes));
  shard += bytes;
  return entry;
}

std::vector<ModelBytes::Part> CheckpointWriter::Parts(const std::string& prefix) const {
  std::map<std::string, std::string> records = {{"", header.SerializeAsString()}};
  for (const auto& [key, entry] : entries) records[key] = entry.SerializeAsString();
  return {{prefix + ".index", SharedBytes(WriteSortedTable(records))},
          {prefix + ".data-00000-of-00001", SharedBytes(shard)}};
}

}  // namespace graphfold::test
