#include <utility>

#include "absl/strings/str_cat.h"
#include "passes/transforms/spellings/neighbours.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

// oneDNN takes a plain sum for a bias too.
bool MayAddBias(const Node& node) { return node.op() == Op::kBiasAdd || IsSum(node.op()); }

}  // namespace

// Depthwise(x, w, EXPLICIT paddings) + bias => Depthwise(Pad(x, paddings), w, VALID) + bias
bool SplitDepthwisePadding(const Node& convolution, PassContext& context) {
  if (convolution.StringAttr("padding") != "EXPLICIT") return false;
  const absl::Span<const int64_t> sizes = convolution.IntsAttr("explicit_paddings");
  if (sizes.size() != 8) return false;
  if (!HasEventualReader(convolution, MayAddBias, context.constants())) return false;

  Rewriter& rewriter = context.rewriter();
  const Value paddings = AddConstantBeside(convolution, convolution.input(1), "/paddings",
                                           Tensor::OfInts(DType::kInt32, {4, 2}, sizes), context);
  Operation pad = Typed(Op::kPad, convolution.output_type(), {convolution.input(0), paddings});
  pad.attrs.push_back({"Tpaddings", AttrValue::Type(DType::kInt32)});
  const std::string name = absl::StrCat(convolution.name(), "/pad");
  const Node& padded = rewriter.Add(name, std::move(pad), convolution.device());
  rewriter.SetInput(convolution, 0, padded.output());
  rewriter.SetAttr(convolution, "padding", AttrValue::String("VALID"));
  rewriter.SetAttr(convolution, "explicit_paddings", AttrValue::Ints({}));
  return true;
}

}  // namespace graphfold
