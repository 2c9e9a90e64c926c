// MetaGraphs, and the fold for training.

#include "graphfold/tf/meta_graph.pb.h"
#include "tests/fuzz/fuzzing.h"

namespace graphfold::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const ModelBytes model = {v1::META_GRAPH_DEF, {{std::string(kGraphPart), Copy(data, size)}}};
  CheckOptimize(model, "inference");
  CheckOptimize(model, "fold_training_batch_norms(is_training=true, freeze_delay=2)");
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  tf::MetaGraphDef message;
  return Mutate(message, data, size, capacity, seed);
}

}  // namespace graphfold::fuzz
