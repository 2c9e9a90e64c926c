#pragma once

#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/status/statusor.h"
#include "passes/graph/attr.h"
#include "passes/graph/library.h"

namespace graphfold {

// Another op and other attributes for a node, which keeps its inputs.
struct NodeEdit {
  std::string node;
  std::string op;
  Attrs attrs;
};

struct TensorType {
  DType dtype;
  Shape shape;
};

// Makes a function take tensors where it took handles to variables.
struct FunctionEdit {
  std::string new_name;
  // By position.
  absl::btree_map<int, TensorType> arguments;
  // Whether the results at the same positions change too, as in the body of a loop.
  bool returns_arguments = false;
  std::vector<NodeEdit> nodes;
};

// An edited copy of `function`. InvalidArgument if it has lists of arguments.
absl::StatusOr<Function> Edited(const Function& function, const FunctionEdit& edit);

// `call`, an attribute that names a function or a list of them, with other names.
AttrValue WithFunctionNames(const AttrValue& call, absl::Span<const std::string> names);

// `shapes`, a list of them, with those at some positions replaced.
AttrValue WithShapes(const AttrValue& shapes, const absl::btree_map<int, TensorType>& types);

}  // namespace graphfold
