// The GraphDef reader accepts only what protobuf does, and writes what protobuf reads.

#include "passes/io/graph_def/graph_def.h"

#include "graphfold/tf/graph.pb.h"
#include "tests/fuzz/fuzzing.h"

namespace graphfold::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const google::protobuf::LogSilencer silencer;
  const absl::StatusOr<Module> graph = ReadGraphDef(Copy(data, size), {});
  if (!graph.ok()) return 0;
  tf::GraphDef parsed;
  Check(parsed.ParseFromArray(data, static_cast<int>(size)), "protobuf accepts the input");
  const int nodes = parsed.node_size();
  Check(parsed.ParseFromString(WriteGraphDef(*graph).value().Flatten()), "the result parses");
  Check(parsed.node_size() == nodes, "the result has the same nodes");
  return 0;
}

}  // namespace graphfold::fuzz
