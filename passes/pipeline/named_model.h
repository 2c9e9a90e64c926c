#pragma once

#include <string>

#include "passes/base/errors.h"
#include "passes/io/model_format.h"

namespace graphfold {

// A serialized model, and the path by which its user knows it. The path is never opened.
struct NamedModel {
  // The graph is not verified. An error names the path.
  absl::StatusOr<Model> Parse() const {
    absl::StatusOr<Model> model = ReadModel(bytes, {}, {});
    if (!model.ok()) return WithContext(model.status(), Quoted(path));
    return model;
  }

  std::string path;
  ModelBytes bytes;
};

}  // namespace graphfold
