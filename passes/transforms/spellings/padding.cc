// The rows about the zeros around a convolution's input.

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "passes/transforms/spellings/neighbours.h"
#include "passes/transforms/spellings/rows.h"

namespace graphfold {
namespace {

// oneDNN takes a plain sum for a bias too.
bool MayAddBias(const Node& node) { return node.op() == Op::kBiasAdd || IsSum(node.op()); }

bool PadsBatchOrChannels(const Node& pad, const Node& convolution, Constants& constants) {
  const size_t rank = RecordOf(convolution.op()).layer.rank;
  const std::optional<Ints> zeros = constants.IntsOf(pad.input(1));
  if (!zeros || zeros->size() != 2 * rank) return false;
  const auto is_padded = [&](size_t axis) {
    return (*zeros)[2 * axis] != 0 || (*zeros)[2 * axis + 1] != 0;
  };
  return is_padded(0) || is_padded(HasChannelsFirst(convolution) ? 1 : rank - 1);
}

}  // namespace

// conv(Pad(x), w) => conv(Snapshot(Pad(x)), w), if oneDNN would fuse the two and lose zeros.
bool UnfusePad(const Node& convolution, PassContext& context) {
  Constants& constants = context.constants();
  const Node* pad = FindEventualSource(convolution.input(0), {Op::kPad, Op::kTranspose}, constants);
  if (pad == nullptr || pad->op() != Op::kPad) return false;
  const bool is_valid = convolution.StringAttr("padding") == "VALID";
  const bool loses_axis = is_valid && PadsBatchOrChannels(*pad, convolution, constants);
  const bool fails_in_3d =
      convolution.op() == Op::kConv3D && (!is_valid || pad->input_type(1) != DType::kInt32);
  if (!loses_axis && !fails_in_3d) return false;
  InsertSnapshot(convolution, 0, context.rewriter());
  return true;
}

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
