#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "graphfold/v1/model.pb.h"
#include "passes/base/rope.h"
#include "passes/base/shared_bytes.h"

namespace graphfold {

// The name of the part that holds a GraphDef or a MetaGraphDef.
inline constexpr absl::string_view kGraphPart = "graph";

// A serialized model, as on disk or on the wire; see model.proto for its parts.
template <typename Bytes>
struct ModelParts {
  struct Part {
    std::string name;
    Bytes bytes;
  };

  v1::ModelFormat format = v1::MODEL_FORMAT_UNSPECIFIED;
  std::vector<Part> parts;

  size_t size() const {
    size_t total = 0;
    for (const Part& part : parts) total += part.bytes.size();
    return total;
  }
};

// A model that has arrived: each part lies in one piece.
using ModelBytes = ModelParts<SharedBytes>;
// A model on its way out, whose weights are scaled as they are read.
using ModelRopes = ModelParts<Rope>;

}  // namespace graphfold
