#pragma once

#include "absl/strings/string_view.h"
#include "passes/base/errors.h"
#include "passes/io/model_format.h"

namespace graphfold {

// Reads a model without verifying its graph. An error names `path`, which is never opened.
inline absl::StatusOr<Model> ReadNamedModel(const ModelBytes& bytes, absl::string_view path,
                                            const Resources& resources) {
  absl::StatusOr<Model> model = ReadModel(bytes, {}, resources);
  if (!model.ok()) return WithContext(model.status(), Quoted(path));
  return model;
}

}  // namespace graphfold
