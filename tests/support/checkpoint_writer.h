#pragma once

#include <map>
#include <string>
#include <vector>

#include "graphfold/tf/tensor_bundle.pb.h"
#include "passes/io/model_bytes.h"

namespace graphfold::test {

// Lays out a checkpoint of one shard. Its fields are open, so that a test can spoil them.
struct CheckpointWriter {
  CheckpointWriter() { header.set_num_shards(1); }

  // `literal` is of floats, as in graph text: "[1.0,2]".
  tf::BundleEntryProto& Add(const std::string& key, const std::string& literal);

  // The index, and then the shard.
  std::vector<ModelBytes::Part> Parts(const std::string& prefix) const;

  tf::BundleHeaderProto header;
  std::map<std::string, tf::BundleEntryProto> entries;
  std::string shard;
};

}  // namespace graphfold::test
