#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "passes/io/model_bytes.h"
#include "passes/io/saved_model/saved_values.h"

namespace graphfold {

namespace tf {
class SavedObjectGraph;
}

// What a model has on disk besides its graph.
struct SavedState {
  SavedValues values;
  // Those that a SavedModel result gets as they are: assets, and what lies beside saved_model.pb.
  std::vector<ModelBytes::Part> files;
  // What tf.saved_model.load would make of the model; null unless it is one of TensorFlow 2.
  std::shared_ptr<const tf::SavedObjectGraph> objects;
  // For each name among the options' constants, the placeholders that it means. A
  // signature's key stands for one in each signature that has it.
  std::map<std::string, std::vector<std::string>> tensors_to_set;
  // What reading left out, as sentences for the report.
  std::vector<std::string> notes;
};

}  // namespace graphfold
