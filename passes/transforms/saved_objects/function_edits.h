#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "graphfold/tf/graph.pb.h"
#include "passes/ir/function.h"
#include "passes/rewrite/rewriter.h"

// Making functions, and giving them more arguments and results. None of it shows in a diff.
namespace graphfold {

// An argument that is yet to be added. A taken name gets a number.
struct Parameter {
  static Parameter OfTensor(std::string name, DType dtype, const PartialShape& shape);
  static Parameter OfVariable(std::string name, DType dtype, const PartialShape& shape);

  tf::OpDef::ArgDef def;
  PartialShape shape;
  tf::FunctionDef::ArgAttrs attrs;
};

// The declaration of an argument of `function`.
Parameter ParameterOf(Function& function, int index);

// Adds a function with an empty body, and with the attributes that `head` has. A taken name gets a
// number.
Function& AddFunction(absl::string_view name, Module& module, const tf::FunctionDef& head = {});

// Calls `edit` on the body of `function`, which must have been read, or on the main graph for null.
void EditGraphOf(Function* function, Module& module, absl::FunctionRef<void(Rewriter&)> edit);

// These work within EditGraphOf().
std::vector<Value> AppendArguments(Function& function, absl::Span<const Parameter> parameters,
                                   Rewriter& rewriter);
void AppendResults(Function& function, absl::Span<const Value> values,
                   absl::Span<const DType> dtypes, Rewriter& rewriter);
// Makes `function` stateful if a node of its body is, and has it wait for those that write.
void DeclareEffects(Function& function, Rewriter& rewriter);

// A call of `callee`, which must have no attributes of its own.
Operation CallOf(Function& callee, std::vector<Value> arguments);

std::vector<DType> ResultTypesOf(Function& function);

}  // namespace graphfold
