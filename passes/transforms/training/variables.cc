#include "passes/transforms/training/variables.h"

#include "passes/analysis/patterns.h"
#include "passes/transforms/training/node_maker.h"

namespace graphfold {

DType VariableType(const Node& variable) {
  return variable.TypeAttr("dtype").value_or(DType::kInvalid);
}

PartialShape VariableShape(const Node& variable) {
  const AttrValue* attr = variable.attr("shape");
  return attr == nullptr || attr->AsShape() == nullptr ? std::nullopt : *attr->AsShape();
}

const Node* VariableReadBy(Value value) {
  const Node* source = Behind(value, {Op::kIdentity, Op::kReadVariableOp}).node;
  return HasTrait(*source, kIsVariable) ? source : nullptr;
}

Operation ReadOf(const Node& variable) {
  const DType dtype = VariableType(variable);
  if (variable.op() != Op::kVarHandleOp) return Typed(Op::kIdentity, dtype, {variable.output()});
  return {Op::kReadVariableOp, {variable.output()}, {{"dtype", AttrValue::Type(dtype)}}};
}

Operation WriteOf(Op op, const Node& variable, Value value) {
  return {op, {variable.output(), value}, {{"dtype", AttrValue::Type(VariableType(variable))}}};
}

NewVariable AddScalarVariable(Rewriter& rewriter, absl::string_view name, double initial_value,
                              absl::string_view device) {
  const PartialShape scalar(std::in_place);
  const Attrs attrs = {{"dtype", AttrValue::Type(DType::kFloat)},
                       {"shape", AttrValue::OfShape(scalar)}};
  const Node& handle = rewriter.Add(name, {Op::kVarHandleOp, {}, attrs}, device);
  rewriter.SetAttr(handle, "shared_name", AttrValue::String(handle.name()));
  const NodeMaker make(rewriter, handle.name(), device, DType::kFloat);
  const Value initial = make.Scalar("Initializer/Const", initial_value);
  return {.handle = &handle,
          .initial_value = initial.node,
          .initializer = &make.Add("Assign", WriteOf(Op::kAssignVariableOp, handle, initial)),
          .read = &make.Add("Read/ReadVariableOp", ReadOf(handle))};
}

}  // namespace graphfold
