#include <algorithm>
#include <optional>
#include <utility>

#include "passes/transforms/layout/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {

// Conv(Pad(x), w) VALID => Conv(x, w) SAME, if the Pad adds just what SAME would.
bool MergePadIntoConvolution(const Node& pad, PassContext& context) {
  if (!HasOneReader(pad)) return false;
  const Node& conv = *pad.uses().front().node;
  const LayerForm& form = RecordOf(conv.op()).layer;
  const bool slides =
      form.kind == LayerForm::Kind::kConvolution || form.kind == LayerForm::Kind::kDepthwise;
  if (!slides || conv.opaque() || conv.input(0).node != &pad ||
      conv.StringAttr("padding") != "VALID")
    return false;
  const std::optional<Ints> paddings = context.constants().IntsOf(pad.input(1));
  const absl::Span<const int64_t> strides = conv.IntsAttr("strides");
  const absl::Span<const int64_t> dilations = conv.IntsAttr("dilations");
  const PartialShape filter = context.shapes().Of(conv.input(1));
  const size_t rank = form.rank;
  if (!paddings || paddings->size() != 2 * rank || strides.size() != rank || !filter ||
      filter->size() != rank || std::ranges::count(dilations, 1) < std::ssize(dilations)) {
    return false;
  }
  const Shape input = context.shapes().OperandsOf(pad).Ranked(0, rank);
  const size_t first_spatial = HasChannelsFirst(conv) ? 2 : 1;
  for (size_t axis = 0; axis < rank; ++axis) {
    const bool is_spatial = axis >= first_spatial && axis < first_spatial + rank - 2;
    const int64_t window = is_spatial ? (*filter)[axis - first_spatial] : 1;
    const std::pair given((*paddings)[2 * axis], (*paddings)[2 * axis + 1]);
    // Without oneDNN, a SAME Conv3D whose windows leave gaps starts at another element.
    if (conv.op() == Op::kConv3D && strides[axis] > window) return false;
    if (SamePadding(input[axis], window, strides[axis]) != given) return false;
  }
  context.rewriter().SetAttr(conv, "padding", AttrValue::String("SAME"));
  return ReplaceWithInput(pad, 0, context);
}

}  // namespace graphfold
