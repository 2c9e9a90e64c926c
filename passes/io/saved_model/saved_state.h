#pragma once

#include <map>
#include <string>
#include <vector>

#include "passes/io/model_bytes.h"
#include "passes/io/saved_model/saved_values.h"

namespace graphfold {

// What a model has on disk besides its graph.
struct SavedState {
  SavedValues values;
  // The files under assets/ and assets.extra/.
  std::vector<ModelBytes::Part> assets;
  // For each name among the options' constants, the placeholders that it means. A
  // signature's key stands for one in each signature that has it.
  std::map<std::string, std::vector<std::string>> tensors_to_set;
  // What reading left out, as sentences for the report.
  std::vector<std::string> notes;
};

}  // namespace graphfold
