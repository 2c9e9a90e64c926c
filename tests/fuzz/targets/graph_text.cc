// Text GraphDefs.

#include "tests/fuzz/fuzzing.h"

namespace graphfold::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  CheckOptimize({v1::GRAPH_DEF_TEXT, {{std::string(kGraphPart), Copy(data, size)}}},
                "remove_unused_nodes");
  return 0;
}

}  // namespace graphfold::fuzz
