// Every pass for frozen graphs, on graphs that are nearly right.

#include "graphfold/tf/graph.pb.h"
#include "tests/fuzz/fuzzing.h"

namespace graphfold::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const ModelBytes model = {v1::GRAPH_DEF, {{std::string(kGraphPart), Copy(data, size)}}};
  for (const char* passes :
       {"inference",
        "fold_old_batch_norms push_mul_into_conv expand_batch_norms fold_batch_norms fold_affine",
        "flatten_atrous_conv lower_batch_norms merge_duplicate_nodes remove_nodes(op=Identity) "
        "strip_unused_nodes round_weights quantize_weights(minimum_size=4) obfuscate_names"}) {
    CheckOptimize(model, passes);
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  tf::GraphDef message;
  return Mutate(message, data, size, capacity, seed);
}

}  // namespace graphfold::fuzz
