#include <algorithm>

#include "passes/analysis/patterns.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

bool MayBeEqual(const PartialShape& a, const PartialShape& b) {
  const auto may_be_equal = [](int64_t m, int64_t n) { return m < 0 || n < 0 || m == n; };
  return !a || !b || std::ranges::equal(*a, *b, may_be_equal);
}

}  // namespace

// AssignVariableOp(VarHandleOp[2], x[36]) => AssignVariableOp(VarHandleOp[any shape], x[36])
bool UndeclareResizedVariable(const Node& assignment, PassContext& context) {
  const Node& variable = *Behind(assignment.input(0), kPassesInput).node;
  const AttrValue* declared = variable.op() == Op::kVarHandleOp ? variable.attr("shape") : nullptr;
  if (declared == nullptr || declared->AsShape() == nullptr) return false;
  if (MayBeEqual(*declared->AsShape(), context.shapes().Of(assignment.input(1)))) return false;
  context.rewriter().SetAttr(variable, "shape", AttrValue::OfShape(std::nullopt));
  return true;
}

}  // namespace graphfold
