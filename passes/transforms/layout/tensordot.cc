#include <algorithm>
#include <optional>

#include "passes/analysis/patterns.h"
#include "passes/transforms/layout/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

using enum Op;

// Without oneDNN, BatchMatMulV2 packs the weights anew for each matrix. With 16 rows to a matrix,
// that takes twice as long as one MatMul.
constexpr int64_t kFewestRows = 64;

bool HasManySmallMatrices(const Shape& shape) {
  const int64_t rows = shape.end()[-2];
  const auto is_one = [](int64_t size) { return size == 1; };
  return rows >= 0 && rows < kFewestRows && !std::all_of(shape.begin(), shape.end() - 2, is_one);
}

}  // namespace

// Reshape(MatMul(Reshape(x, [a * b, k]), w) + bias, [a, b, n]) => BatchMatMulV2(x, w) + bias
bool SpellTensordotAsProduct(const Node& reshape, PassContext& context) {
  const Node* bias_add = NodeOf(reshape.input(0), kBiasAdd);
  const Node* product = NodeOf((bias_add == nullptr ? reshape : *bias_add).input(0), kMatMul);
  if (reshape.opaque() || product == nullptr || !HasOneReader(*product)) return false;
  if (bias_add != nullptr && (!HasOneReader(*bias_add) || HasChannelsFirst(*bias_add)))
    return false;
  const Node* rows = NodeOf(product->input(0), kReshape);
  const DType dtype = product->output_type();
  if (rows == nullptr || !IsFloating(dtype) || product->BoolAttr("transpose_a") != false)
    return false;

  Shapes& shapes = context.shapes();
  const Value x = rows->input(0);
  PartialShape shape = shapes.Of(x);
  if (!shape || shape->size() < 3 || HasManySmallMatrices(*shape)) return false;
  shape->back() = shapes.Of(product->output())->back();
  if (!SymbolicallyEqual(shape, shapes.Of(reshape.output()))) return false;
  if (!MayReadInstead(*rows, 1, x, context) || !MayReadInstead(reshape, 1, x, context))
    return false;

  Operation batched = Typed(kBatchMatMulV2, dtype, {x, product->input(1)});
  batched.attrs.push_back({"adj_y", AttrValue::Bool(product->BoolAttr("transpose_b") == true)});
  Replace(*product, std::move(batched), {rows}, context);
  if (bias_add != nullptr) ForgetAnnotatedShapes(*bias_add, context.rewriter());
  MergeIntoInput(reshape, context);
  return true;
}

}  // namespace graphfold
