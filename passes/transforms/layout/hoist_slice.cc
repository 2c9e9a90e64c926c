// A classifier reads one row of what a transformer's last block computes. The ops that work row by
// row, and serve nothing but that slice, form a region. The slice moves to the region's inputs:
//
//   Tanh(BatchMatMul(x, w) + y)[:, 0]   =>   Tanh(MatMul(x[:, 0], w) + y[:, 0])
//
// Axes count from the end here, as they do in broadcasting.

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/analysis/patterns.h"
#include "passes/transforms/layout/axis_slice.h"
#include "passes/transforms/layout/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

using enum Op;

// In a long chain, each slice would move through all the ops before it.
constexpr size_t kLargestRegion = 256;

bool IsProduct(const Node& node) { return IsOneOf(node, {kBatchMatMulV2, kMatMul}); }

bool IsSlicedInput(const Node& node, int slot) { return HasTrait(node, kElementwise) || slot == 0; }

class SliceHoister {
 public:
  SliceHoister(const Node& root, const AxisSlice& slice, const Shape& shape, PassContext& context)
      : root_(root),
        slice_(slice),
        axis_(slice.axis - static_cast<int>(shape.size())),
        size_(shape[slice.axis]),
        context_(context) {}

  // Finds the region, and tells whether moving the slice saves work.
  bool Plan() {
    if (size_ == 1) return false;
    absl::flat_hash_map<const Node*, size_t> reads_from_region;
    std::vector<Link> edges = {{&root_, 0}};
    for (size_t i = 0; i < edges.size(); ++i) {
      const Node& node = *edges[i].node->input(edges[i].slot).node;
      const size_t reads = ++reads_from_region[&node];
      if (reads < node.uses().size() || !WorksRowByRow(node) || IsBiasOfWholeLayer(node)) continue;
      if (region_.size() == kLargestRegion) return false;
      region_.push_back(&node);
      reads_from_region.erase(&node);
      for (int slot = 0; slot < node.input_count(); ++slot) {
        if (IsSlicedInput(node, slot)) edges.push_back({&node, slot});
      }
    }
    std::erase_if(edges, [&](const Link& edge) {
      const Value input = edge.node->input(edge.slot);
      return !reads_from_region.contains(input.node) || IsLeftWhole(input);
    });
    inputs_ = std::move(edges);
    absl::flat_hash_map<Value, bool> varies;
    for (const Link& edge : inputs_) {
      const Value input = edge.node->input(edge.slot);
      varies[input] = !context_.constants().IsConstant(input);
      // A branch may be what keeps the index within bounds.
      if (varies[input] && !context_.control_flow().IsAsDeepAs(*input.node, root_)) return false;
    }
    const auto new_slices =
        std::ranges::count_if(varies, [](const auto& entry) { return entry.second; });
    const bool has_product =
        std::ranges::any_of(region_, [](const Node* n) { return IsProduct(*n); });
    return !region_.empty() && (new_slices <= 1 || has_product);
  }

  void Apply() {
    Rewriter& rewriter = context_.rewriter();
    std::vector<int> ranks;
    for (const Node* node : region_) ranks.push_back(RankOf(node->output()));
    absl::flat_hash_map<Value, Value> sliced;
    for (const Link& edge : inputs_) {
      const Value input = edge.node->input(edge.slot);
      if (!sliced.contains(input)) sliced.emplace(input, AddSlice(input));
      rewriter.SetInput(*edge.node, edge.slot, sliced.at(input));
    }
    for (size_t i = 0; i < region_.size(); ++i) {
      ForgetAnnotatedShapes(*region_[i], rewriter);
      if (slice_.drops_axis) LowerRank(*region_[i], ranks[i]);
    }
    MergeIntoInput(root_, context_);
  }

 private:
  int RankOf(Value value) { return context_.shapes().RankOf(value).value_or(-1); }

  // For a value of known rank. It is 1 if the value lacks the axis.
  int64_t SizeAlongAxis(Value value) {
    return RankOf(value) < -axis_ ? 1 : context_.shapes().Of(value)->end()[axis_];
  }

  bool IsLeftWhole(Value value) {
    return RankOf(value) < -axis_ || (!slice_.drops_axis && SizeAlongAxis(value) == 1);
  }

  // The first and the last index are right even for a value that turns out to be broadcast.
  bool CanSlice(Value value) {
    if (RankOf(value) < 0) return false;
    const bool is_at_edge = slice_.drops_axis && (slice_.begin == 0 || slice_.begin == -1);
    return is_at_edge || SizeAlongAxis(value) == 1 || SizeAlongAxis(value) == size_;
  }

  // The axes that `node` works along, from the end.
  std::optional<Ints> NamedAxes(const Node& node, int rank) {
    std::optional<Ints> axes = context_.constants().IntsOf(node.input(1));
    if (!axes) return std::nullopt;
    for (int64_t& axis : *axes) axis -= axis >= 0 ? rank : 0;
    return axes;
  }

  // The fold engine would move such a bias back before the slice.
  bool IsBiasOfWholeLayer(const Node& node) {
    if (!HasTrait(node, kAffine) || node.input_count() != 2) return false;
    const Node& layer = *node.input(0).node;
    return RecordOf(layer.op()).layer.kind != LayerForm::Kind::kNone && HasOneReader(layer) &&
           context_.constants().IsConstant(node.input(1)) && !WorksRowByRow(layer);
  }

  bool WorksRowByRow(const Node& node) {
    const int rank = RankOf(node.output());
    if (node.pinned() || !node.control_users().empty() || rank < -axis_) return false;
    if (SizeAlongAxis(node.output()) == 1 || context_.constants().IsConstant(node.output()))
      return false;
    if (HasTrait(node, kElementwise))
      return std::ranges::all_of(node.inputs(), [&](Value input) { return CanSlice(input); });
    if (node.input_count() == 0 || RankOf(node.input(0)) != rank || !CanSlice(node.input(0)))
      return false;
    if (RecordOf(node.op()).axes.kind == AxisForm::kReducedAxes) {
      const std::optional<Ints> axes = NamedAxes(node, rank);
      return node.BoolAttr("keep_dims") == true && axes && std::ranges::count(*axes, axis_) == 0;
    }
    // The rest work along the last axis, and take no vector.
    if (axis_ == -1 || (slice_.drops_axis && rank < 3)) return false;
    if (node.op() == kBiasAdd) return !HasChannelsFirst(node);
    if (!IsProduct(node)) return HasTrait(node, kAlongLastAxis);
    // A batch of matrices on the right meets the batch axes of the left, so those must stay.
    const bool keeps_batch = axis_ == -2 && !slice_.drops_axis;
    return node.BoolAttr(RecordOf(node.op()).layer.transposes_data) == false &&
           (keeps_batch || RankOf(node.input(1)) == 2) && IsFloating(node.output_type());
  }

  Value AddSlice(Value value) {
    AxisSlice slice = slice_;
    if (SizeAlongAxis(value) == 1) slice.begin = 0;
    const int axis = RankOf(value) + axis_;
    return AddHelper(root_, "/early",
                     slice.AsOperation(value, axis, root_, root_.input(1), context_),
                     context_.rewriter());
  }

  // Adapts `node`, whose data had this rank, to the loss of the axis.
  void LowerRank(const Node& node, int rank) {
    if (node.op() == kBatchMatMulV2 && rank == 3) {
      Operation product = Typed(kMatMul, node.output_type(), {node.input(0), node.input(1)});
      product.attrs.push_back({"transpose_b", AttrValue::Bool(node.BoolAttr("adj_y") == true)});
      context_.rewriter().Redefine(node, std::move(product));
    }
    if (RecordOf(node.op()).axes.kind != AxisForm::kReducedAxes) return;
    Ints axes = *NamedAxes(node, rank);
    for (int64_t& axis : axes) axis += axis < axis_ ? 1 : 0;
    const Tensor renumbered = Tensor::OfInts(node.input(1).dtype(), {std::ssize(axes)}, axes);
    context_.rewriter().SetInput(
        node, 1, AddConstantBeside(node, node.input(1), "/axes", renumbered, context_));
  }

  const Node& root_;
  const AxisSlice slice_;
  const int axis_;
  const int64_t size_;
  PassContext& context_;
  NodeList region_;
  // The edges into the region that get a slice.
  std::vector<Link> inputs_;
};

}  // namespace

bool HoistSlice(const Node& slice, PassContext& context) {
  if (!IsFloating(slice.output_type()) || !HasOneReader(*slice.input(0).node)) return false;
  const PartialShape shape = context.shapes().Of(slice.input(0));
  if (!shape) return false;
  const std::optional<AxisSlice> view =
      AxisSlice::Of(slice, static_cast<int>(shape->size()), context.constants());
  if (!view) return false;
  SliceHoister hoister(slice, *view, *shape, context);
  if (!hoister.Plan()) return false;
  hoister.Apply();
  return true;
}

}  // namespace graphfold
