// A network that was exported with its channels first has a Transpose on each side of every
// convolution. The ops between them do not mind the layout, and form regions:
//
//   a = T(conv1); b = Relu(a * scale); conv2(U(b)); c = T(conv3) + b; conv4(U(c))
//
// If U undoes T, the region of b and c can work in the layout before T. It gets a Transpose on each
// edge that enters or leaves it, and those cancel the ones that are there. That is done only if
// fewer Transposes remain, so a residual sum moves with all its branches or not at all.

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "passes/analysis/batch_norm.h"
#include "passes/analysis/patterns.h"
#include "passes/transforms/layout/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

using enum Op;

// This keeps the search linear where nothing cancels. What lies beyond is outside the region.
constexpr size_t kLargestRegion = 512;
// Above this, TensorFlow can broadcast in some layouts and not in others.
constexpr size_t kHighestRank = 5;

// The rows of `values`, which has one for each axis, in this order.
Ints Permuted(absl::Span<const int64_t> values, const Ints& order) {
  const size_t width = values.size() / order.size();
  Ints result;
  for (const int64_t axis : order) {
    const absl::Span<const int64_t> row = values.subspan(axis * width, width);
    result.insert(result.end(), row.begin(), row.end());
  }
  return result;
}

class Region {
 public:
  Region(Ints order, PassContext& context)
      : order_(std::move(order)), inverse_(order_.size()), context_(context) {
    for (int axis = 0; axis < rank(); ++axis) inverse_[order_[axis]] = axis;
  }

  void GrowFrom(const Node& transpose) {
    AddSource(transpose);
    for (size_t i = 0; i < nodes_.size(); ++i) {
      const Node& node = *nodes_[i];
      if (KeepsLayout(node)) AddReadersOf(node);
      for (int slot = 0; slot < node.input_count(); ++slot) {
        const Node& producer = *node.input(slot).node;
        if (!IsArrayInput(node, slot)) continue;
        if (IsSource(producer)) AddSource(producer);
        if (CanJoin(producer) && KeepsLayout(producer)) Add(producer);
      }
    }
  }

  // How many fewer Transposes there will be.
  int Gain() {
    absl::flat_hash_set<Value> new_inputs;
    absl::flat_hash_set<Value> new_outputs;
    int gain = 0;
    for (const Link& edge : EnteringEdges()) {
      const Value input = edge.node->input(edge.slot);
      if (!IsSource(*input.node) && !context_.constants().IsConstant(input))
        new_inputs.insert(input);
    }
    for (const Link& edge : LeavingEdges()) {
      const std::optional<Ints> order = PermutationOf(*edge.node, context_.constants());
      if (!order || order->size() != order_.size()) new_outputs.insert(edge.node->input(edge.slot));
      if (order == inverse_) ++gain;
    }
    for (const Node* source : sources_) {
      // One that also reads the region would be needed in either layout.
      if (IsInNewLayout(*source->input(0).node)) return 0;
      const auto is_inside = [&](const Link& use) { return members_.contains(use.node); };
      const bool goes = !source->pinned() && source->control_users().empty() &&
                        !source->is_sink() && std::ranges::all_of(source->uses(), is_inside);
      if (goes) ++gain;
    }
    return gain - static_cast<int>(new_inputs.size() + new_outputs.size());
  }

  void ChangeLayout() {
    Rewriter& rewriter = context_.rewriter();
    const std::vector<Link> entering = EnteringEdges();
    const std::vector<Link> leaving = LeavingEdges();
    absl::flat_hash_map<Value, Value> moved;
    for (const Link& edge : entering) {
      const Value input = edge.node->input(edge.slot);
      if (!moved.contains(input)) moved.emplace(input, InNewLayout(input, *edge.node));
      rewriter.SetInput(*edge.node, edge.slot, moved.at(input));
    }
    for (const Node* node : nodes_) PermuteParameters(*node);
    for (const Link& edge : leaving) {
      const Value output = edge.node->input(edge.slot);
      if (!moved.contains(output))
        moved.emplace(output, AddTranspose(output, order_, *output.node));
      rewriter.SetInput(*edge.node, edge.slot, moved.at(output));
      JoinTransposes(*edge.node, context_);
    }
  }

  // A Transpose that waits for nothing lies outside all loops, so new ones need no anchors.
  bool IsSource(const Node& node) {
    return PermutationOf(node, context_.constants()) == order_ && node.controls().empty() &&
           context_.constants().Describe(node.input(1))->anchors.empty() &&
           !context_.constants().IsConstant(node.input(0));
  }

 private:
  int rank() const { return static_cast<int>(order_.size()); }

  bool IsArrayInput(const Node& node, int slot) {
    if (node.op() == kShape) return true;
    return IsDataSlot(node, slot) && context_.shapes().RankOf(node.input(slot)) != 0;
  }

  bool DropsAxes(const Node& node) const {
    return RecordOf(node.op()).axes.kind == AxisForm::kReducedAxes &&
           node.BoolAttr("keep_dims") != true;
  }

  // Whether the output of a member comes in the new layout, or else stays as it is.
  bool KeepsLayout(const Node& node) const { return node.op() != kShape && !DropsAxes(node); }

  // The axes that `node` names, in the new layout.
  std::optional<Ints> NewAxes(const Node& node) {
    const int slot = RecordOf(node.op()).axes.SlotIn(node);
    std::optional<Ints> axes = context_.constants().IntsOf(node.input(slot));
    if (!axes) return std::nullopt;
    for (int64_t& axis : *axes) {
      const std::optional<int> index = AxisIndex(axis, rank());
      if (!index) return std::nullopt;
      axis = order_[*index];
    }
    return axes;
  }

  bool CanPermuteParameters(const Node& node) {
    const AxisForm& form = RecordOf(node.op()).axes;
    if (form.kind == AxisForm::kDataFormat) {
      // Only channels that move from first to last do, since a CPU runs few ops the other way.
      const Ints to_first = rank() == 4 ? Ints{0, 3, 1, 2} : Ints{0, 4, 1, 2, 3};
      return HasChannelsFirst(node) && order_ == to_first && !node.later_outputs_used() &&
             node.StringAttr("data_format") != "NCHW_VECT_C" &&
             node.StringAttr("padding") != "EXPLICIT";
    }
    if (form.kind == AxisForm::kRowPerAxis) {
      return std::ranges::all_of(
          node.inputs().subspan(form.slot, form.slot_count), [&](Value rows) {
            const std::optional<Ints> values = context_.constants().IntsOf(rows);
            return values && !values->empty() && values->size() % rank() == 0;
          });
    }
    const std::optional<Ints> axes = form.kind == AxisForm::kNone ? std::nullopt : NewAxes(node);
    if (!axes) return false;
    Ints kept = order_;
    std::erase_if(kept, [&](int64_t axis) { return std::ranges::count(*axes, axis) > 0; });
    return !DropsAxes(node) || std::ranges::is_sorted(kept);
  }

  // A constant can be given the rank that it lacks.
  bool HasFittingRank(Value value) {
    const std::optional<ConstantFacts> constant = context_.constants().Describe(value);
    if (!constant) return context_.shapes().RankOf(value) == rank();
    return std::ssize(constant->shape) <= rank() && SizeOf(constant->dtype) > 0 &&
           ElementCount(constant->shape) <= kMostChannels;
  }

  bool CanJoin(const Node& node) {
    if (node.opaque() || (node.requested() && KeepsLayout(node))) return false;
    if (node.uses().size() > kLargestRegion) return false;
    if (node.op() == kShape) return true;
    if (!HasTrait(node, kElementwise) && !CanPermuteParameters(node)) return false;
    if (context_.constants().IsConstant(node.output())) return false;
    if (KeepsLayout(node) && context_.shapes().RankOf(node.output()) != rank()) return false;
    for (int slot = 0; slot < node.input_count(); ++slot) {
      if (IsArrayInput(node, slot) && !HasFittingRank(node.input(slot))) return false;
    }
    return true;
  }

  void Add(const Node& node) {
    if (nodes_.size() == kLargestRegion) return;
    const bool is_new = members_.insert(&node).second;
    if (is_new) nodes_.push_back(&node);
  }

  void AddReadersOf(const Node& node) {
    for (const Link& use : node.uses().subspan(0, kLargestRegion)) {
      if (!members_.contains(use.node) && CanJoin(*use.node) && IsArrayInput(*use.node, use.slot))
        Add(*use.node);
    }
  }

  void AddSource(const Node& transpose) {
    const bool is_new = sources_.insert(&transpose).second;
    if (is_new) AddReadersOf(transpose);
  }

  bool IsInNewLayout(const Node& node) const {
    return members_.contains(&node) && KeepsLayout(node);
  }

  std::vector<Link> EnteringEdges() {
    std::vector<Link> edges;
    for (const Node* node : nodes_) {
      for (int slot = 0; slot < node->input_count(); ++slot) {
        if (IsArrayInput(*node, slot) && !IsInNewLayout(*node->input(slot).node))
          edges.push_back({node, slot});
      }
    }
    return edges;
  }

  std::vector<Link> LeavingEdges() {
    std::vector<Link> edges;
    for (const Node* node : nodes_) {
      if (!KeepsLayout(*node)) continue;
      for (const Link& use : node->uses()) {
        if (!members_.contains(use.node) || !IsArrayInput(*use.node, use.slot))
          edges.push_back(use);
      }
    }
    // The order of uses would differ once the graph has been written and read again.
    std::ranges::sort(edges, {},
                      [](const Link& edge) { return std::pair(edge.node->name(), edge.slot); });
    return edges;
  }

  Value AddTranspose(Value value, const Ints& order, const Node& beside) {
    Rewriter& rewriter = context_.rewriter();
    const Value axes = AddHelper(beside, "/order", Constant(IntVector(order)), rewriter);
    return AddHelper(beside, "/transposed", Typed(kTranspose, value.dtype(), {value, axes}),
                     rewriter);
  }

  Value InNewLayout(Value value, const Node& reader) {
    if (IsSource(*value.node)) return value.node->input(0);
    const std::optional<ConstantFacts> constant = context_.constants().Describe(value);
    const std::optional<Tensor> tensor = context_.constants().TensorOf(value);
    if (!tensor) return AddTranspose(value, inverse_, reader);
    Shape shape = tensor->shape();
    shape.insert(shape.begin(), rank() - shape.size(), 1);
    const bool is_vector = std::ranges::count(shape, 1) >= rank() - 1;
    const Ints permuted = Permuted(shape, inverse_);
    if (is_vector) shape.assign(permuted.begin(), permuted.end());
    const StoredTensor raised = *Tensor::View(tensor->dtype(), shape, tensor->bytes());
    const Value added = AddConstantBeside(reader, value, "/operand",
                                          raised.WithLineage(constant->lineage), context_);
    return is_vector ? added : AddTranspose(added, inverse_, reader);
  }

  void SetParameter(const Node& node, int slot, const Ints& values) {
    const Value old = node.input(slot);
    const Tensor tensor =
        Tensor::OfInts(old.dtype(), context_.constants().Describe(old)->shape, values);
    context_.rewriter().SetInput(node, slot,
                                 AddConstantBeside(node, old, "/axes", tensor, context_));
  }

  void PutChannelsLast(const Node& node) {
    Rewriter& rewriter = context_.rewriter();
    const bool is_volume = node.StringAttr("data_format") == "NCDHW";
    rewriter.SetAttr(node, "data_format", AttrValue::String(is_volume ? "NDHWC" : "NHWC"));
    for (const absl::string_view name : {"ksize", "strides"}) {
      if (std::ssize(node.IntsAttr(name)) == rank())
        rewriter.SetAttr(node, name, AttrValue::Ints(Permuted(node.IntsAttr(name), inverse_)));
    }
  }

  // Shape(x) => Gather(Shape(x), order)
  void PermuteSizes(const Node& measure) {
    Rewriter& rewriter = context_.rewriter();
    const Value sizes = AddHelper(
        measure, "/permuted", {kShape, {measure.input(0)}, AttrsWithoutShapes(measure)}, rewriter);
    const Value order = AddHelper(measure, "/order", Constant(IntVector(order_)), rewriter);
    rewriter.Redefine(measure, {kGather,
                                {sizes, order},
                                {{"Tparams", AttrValue::Type(sizes.dtype())},
                                 {"Tindices", AttrValue::Type(DType::kInt32)}}});
  }

  void PermuteParameters(const Node& node) {
    if (node.op() == kShape) return PermuteSizes(node);
    ForgetAnnotatedShapes(node, context_.rewriter());
    const AxisForm& form = RecordOf(node.op()).axes;
    if (form.kind == AxisForm::kNone) return;
    if (form.kind == AxisForm::kDataFormat) return PutChannelsLast(node);
    if (form.kind != AxisForm::kRowPerAxis)
      return SetParameter(node, form.SlotIn(node), *NewAxes(node));
    for (int slot = form.slot; slot < form.slot + form.slot_count; ++slot)
      SetParameter(node, slot, Permuted(*context_.constants().IntsOf(node.input(slot)), inverse_));
  }

  // Axis i of a value in the old layout is axis order_[i] in the new one.
  const Ints order_;
  Ints inverse_;
  PassContext& context_;
  NodeList nodes_;
  absl::flat_hash_set<const Node*> members_;
  // The Transposes by order_ that the region reads.
  absl::flat_hash_set<const Node*> sources_;
};

}  // namespace

bool CancelTransposes(const Node& transpose, PassContext& context) {
  const std::optional<Ints> order = PermutationOf(transpose, context.constants());
  if (!order || order->size() < 2 || order->size() > kHighestRank) return false;
  Region region(*order, context);
  if (!region.IsSource(transpose)) return false;
  region.GrowFrom(transpose);
  if (region.Gain() <= 0) return false;
  region.ChangeLayout();
  return true;
}

}  // namespace graphfold
