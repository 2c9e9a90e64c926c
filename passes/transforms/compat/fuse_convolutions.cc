// The Graph Transform Tool's three fusions of what stands before a convolution.

#include <algorithm>
#include <optional>

#include "passes/rewrite/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

using enum Op;

// The fused kernels know one layout, and neither dilations nor groups. With a stride above 2, they
// may place their windows elsewhere than Conv2D does.
bool IsPlain(const Node& conv, Shapes& shapes) {
  if (conv.opaque() || conv.output_type() != DType::kFloat || HasChannelsFirst(conv) ||
      conv.IntsAttr("dilations") != Ints(4, 1) || conv.IntsAttr("strides").size() != 4) {
    return false;
  }
  if (std::ranges::max(conv.IntsAttr("strides")) > 2) return false;
  if (conv.StringAttr("padding") != "SAME" && conv.StringAttr("padding") != "VALID") return false;
  const Operands operands = shapes.OperandsOf(conv);
  const int64_t channels = operands.Ranked(0, 4)[3];
  const int64_t depth = operands.Ranked(1, 4)[2];
  return channels >= 0 && channels == depth;
}

const Node* FusiblePad(Value value, Constants& constants) {
  const Node* pad = NodeOf(value, kMirrorPad);
  if (pad == nullptr || !HasOneReader(*pad) || pad->input_type(1) != DType::kInt32) return nullptr;
  const Ints rim = constants.IntsOf(pad->input(1)).value_or(Ints());
  const bool is_spatial =
      rim.size() == 8 && rim[0] == 0 && rim[1] == 0 && rim[6] == 0 && rim[7] == 0;
  return is_spatial && pad->StringAttr("mode") ? pad : nullptr;
}

const Node* FusibleResize(Value value) {
  const Node* resize = NodeOf(value, kResizeBilinear);
  const bool fits = resize != nullptr && HasOneReader(*resize) &&
                    resize->input_type(0) == DType::kFloat &&
                    resize->BoolAttr("half_pixel_centers") == false;
  return fits ? resize : nullptr;
}

// Conv2D(MirrorPad(ResizeBilinear(x))) => FusedResizeAndPadConv2D(x), with either or both.
template <bool kWithResize, bool kWithPad>
bool Fuse(const Node& conv, PassContext& context) {
  const Node* pad = kWithPad ? FusiblePad(conv.input(0), context.constants()) : nullptr;
  if (kWithPad && pad == nullptr) return false;
  const Value unpadded = (kWithPad ? *pad : conv).input(0);
  const Node* resize = kWithResize ? FusibleResize(unpadded) : nullptr;
  if ((kWithResize && resize == nullptr) || !IsPlain(conv, context.shapes())) return false;

  // In TensorFlow 2.19, the fused kernels give wrong values for a larger batch.
  if (context.shapes().OperandsOf(conv).Ranked(0, 4)[0] != 1) {
    context.Missed(
        conv,
        Because(
            "the fused op is right only for a batch of 1, and its batch is not known to be that"));
    return false;
  }

  Operation fused = Typed(kFusedPadConv2D, DType::kFloat, {unpadded});
  NodeList absorbed;
  if (kWithResize) {
    fused = Typed(kFusedResizeAndPadConv2D, DType::kFloat, {resize->input(0), resize->input(1)});
    fused.attrs.push_back({"resize_align_corners", *resize->attr("align_corners")});
    absorbed.push_back(resize);
  }
  if (kWithPad) {
    fused.inputs.push_back(pad->input(1));
    absorbed.push_back(pad);
  } else {
    const Tensor no_rim = Tensor::OfInts(DType::kInt32, {4, 2}, Ints(8));
    fused.inputs.push_back(
        AddConstantBeside(conv, conv.input(1), "_dummy_paddings", no_rim, context));
  }
  fused.inputs.push_back(conv.input(1));
  fused.attrs.insert(fused.attrs.end(),
                     {{"mode", kWithPad ? *pad->attr("mode") : AttrValue::String("REFLECT")},
                      {"strides", *conv.attr("strides")},
                      {"padding", *conv.attr("padding")}});
  Replace(conv, std::move(fused), absorbed, context);
  return true;
}

}  // namespace

absl::Status FusePadAndConv(PassContext& context) {
  return ApplyRules({{"fuse_pad_and_conv", {kConv2D}, Fuse<false, true>}}, context);
}

absl::Status FuseResizeAndConv(PassContext& context) {
  return ApplyRules({{"fuse_resize_and_conv", {kConv2D}, Fuse<true, false>}}, context);
}

absl::Status FuseResizePadAndConv(PassContext& context) {
  return ApplyRules({{"fuse_resize_pad_and_conv", {kConv2D}, Fuse<true, true>}}, context);
}

}  // namespace graphfold
