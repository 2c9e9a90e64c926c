// A saved_model.pb, beside the intact variables in the folder GRAPHFOLD_VARIABLES.

#include <cstdlib>

#include "graphfold/tf/meta_graph.pb.h"
#include "passes/io/file_bytes.h"
#include "passes/io/part_names.h"
#include "tests/fuzz/fuzzing.h"

namespace graphfold::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto variables = [] {
    const char* folder = std::getenv("GRAPHFOLD_VARIABLES");
    Check(folder != nullptr, "GRAPHFOLD_VARIABLES is set");
    std::vector<ModelBytes::Part> parts;
    for (const std::string name : {"/variables.index", "/variables.data-00000-of-00001"}) {
      parts.push_back({"variables" + name, MapFile(folder + name).value()});
    }
    return parts;
  }();
  ModelBytes model = {v1::SAVED_MODEL, variables};
  model.parts.push_back({std::string(kSavedModelPart), Copy(data, size)});
  CheckOptimize(model, "inference");
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  tf::SavedModel message;
  return Mutate(message, data, size, capacity, seed);
}

}  // namespace graphfold::fuzz
