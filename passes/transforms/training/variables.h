#pragma once

#include "absl/strings/string_view.h"
#include "passes/rewrite/rewriter.h"

namespace graphfold {

// The element type and the shape of a variable.
DType VariableType(const Node& variable);
PartialShape VariableShape(const Node& variable);

// The variable of which `value` is a read, or null.
const Node* VariableReadBy(Value value);

Operation ReadOf(const Node& variable);
// AssignVariableOp or one of its kin, for a resource variable.
Operation WriteOf(Op op, const Node& variable, Value value);

// A float scalar that a pass has added.
struct NewVariable {
  const Node* handle = nullptr;
  const Node* initial_value = nullptr;
  const Node* initializer = nullptr;
  const Node* read = nullptr;
};

// Adds a resource variable, the kind that both TensorFlow 1 and 2 support.
NewVariable AddScalarVariable(Rewriter& rewriter, absl::string_view name, double initial_value,
                              absl::string_view device);

}  // namespace graphfold
