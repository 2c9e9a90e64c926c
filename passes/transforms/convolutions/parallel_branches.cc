// RepVGG, ACNet and MobileOne train a layer as a sum of branches on one value, each with its own
// batch norm. The sum is one convolution:
//
//   bn(conv3x3(x)) + bn(conv1x1(x)) + bn(x) => conv3x3(x) + bias
//
// One branch, the host, must have a window that covers all the others, so that nothing costs more.
// Their filters are added into its own, each at the taps that read the same pixels.

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "passes/analysis/patterns.h"
#include "passes/transforms/affine/layers.h"
#include "passes/transforms/affine/steps.h"
#include "passes/transforms/affine/weights.h"
#include "passes/transforms/convolutions/rules.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

using enum Op;

constexpr size_t kMostBranches = 16;
constexpr int kMostSteps = 8;

// Along one axis, output i reads the `taps` pixels from i * stride - before on.
struct Window {
  bool Covers(const Window& other) const {
    return stride == other.stride && excess == other.excess && before >= other.before &&
           taps - before >= other.taps - other.before;
  }

  int64_t taps = 1;
  int64_t stride = 1;
  int64_t before = 0;
  // The zeros on both sides less the taps. With the stride, this gives the output's size.
  int64_t excess = -1;
};

// affine(conv(Pad(x))), where each of the three may be missing.
struct Branch {
  Value x;
  const Node* pad = nullptr;
  const Node* conv = nullptr;
  Affine affine;
  std::vector<Step> steps;
  std::array<Window, 2> windows;
};

bool IsConvolution(const Node& node) { return IsOneOf(node, {kConv2D, kDepthwiseConv2dNative}); }

// The x of the branch that ends at `end`, if there is one. This costs far less than reading its
// steps, and rules out the sums of a residual network.
Value LikelySource(Value end, Constants& constants) {
  const auto is_constant = [&](Value input) { return constants.IsConstant(input); };
  bool has_convolution = false;
  for (int i = 0; i < kMostSteps + 2 && HasOneReader(*end.node); ++i) {
    const Node& node = *end.node;
    const absl::Span<const Input> inputs = node.inputs();
    const auto* data = std::ranges::find_if_not(inputs, is_constant);
    if (data == inputs.end() || (has_convolution && node.op() != kPad)) break;
    has_convolution |= IsConvolution(node);
    end = *data;
  }
  return end;
}

Branch BranchEndingAt(Value end, PassContext& context) {
  Branch branch{.x = end};
  while (HasOneReader(*branch.x.node) && std::ssize(branch.steps) < kMostSteps) {
    const std::optional<OrRefusal<Step>> step = StepOf(*branch.x.node, FoldScope(), context);
    if (!step || !step->ok() || branch.x.node->op() == kCast) break;
    const std::optional<Affine> both = (*step)->affine.Then(branch.affine);
    if (!both || HasLargeShift((*step)->affine, (*step)->dtype)) break;
    branch.affine = *both;
    branch.steps.push_back(**step);
    branch.x = (*step)->input();
  }
  if (!IsConvolution(*branch.x.node) || !HasOneReader(*branch.x.node)) return branch;
  branch.conv = branch.x.node;
  branch.x = branch.conv->input(0);
  if (branch.x.node->op() != kPad || !HasOneReader(*branch.x.node)) return branch;
  branch.pad = branch.x.node;
  branch.x = branch.pad->input(0);
  return branch;
}

// Fills in the windows of a branch with a convolution, unless they depend on an unknown size.
bool FindWindows(Branch& branch, const Shape& filter, const Shape& input, Constants& constants) {
  const Node& conv = *branch.conv;
  const absl::Span<const int64_t> strides = conv.IntsAttr("strides");
  const bool is_same = conv.StringAttr("padding") == "SAME";
  std::optional<Ints> zeros =
      branch.pad == nullptr ? Ints(8) : constants.IntsOf(branch.pad->input(1));
  if (conv.StringAttr("padding") != "VALID" && (!is_same || branch.pad != nullptr)) return false;
  if (!zeros || zeros->size() != 8 || strides.size() != 4 ||
      conv.IntsAttr("dilations") != Ints(4, 1))
    return false;
  if (std::ranges::any_of(*zeros, [](int64_t count) { return count < 0 || count > INT32_MAX; }))
    return false;
  for (size_t i = 0; i < 2; ++i) {
    const size_t axis = i + (HasChannelsFirst(conv) ? 2 : 1);
    const int64_t before = std::exchange((*zeros)[2 * axis], 0);
    const int64_t after = std::exchange((*zeros)[2 * axis + 1], 0);
    branch.windows[i] = {filter[i], strides[axis], before, before + after - filter[i]};
    if (!is_same) continue;
    const auto padding = SamePadding(filter[i] == 1 ? 1 : input[axis], filter[i], strides[axis]);
    if (!padding) return false;
    branch.windows[i] = {filter[i], strides[axis], padding->first};
  }
  return zeros == Ints(8);
}

class BranchJoiner {
 public:
  BranchJoiner(const Node& sum, PassContext& context) : sum_(sum), context_(context) {}

  bool Run() {
    if (!FindBranches() || !LoadFilters() || !ChooseHost()) return false;
    const Layer layer = *Layer::Of(*host_->conv);
    const Shape shape = context_.constants().Describe(host_->conv->input(1))->shape;
    const int64_t channels = *layer.OutputChannels(shape);
    context_.graph().meter().Charge(2 * sizeof(double) * *ElementCount(shape));
    std::vector<double> weights(*ElementCount(shape));
    std::vector<double> bias(channels);
    for (size_t i = 0; i < branches_.size(); ++i) {
      if (!Fits(i, layer, shape)) return false;
      const Affine affine = branches_[i].affine.Spread(channels);
      AddFilter(i, affine.scale, layer, shape, weights);
      for (int64_t channel = 0; channel < channels; ++channel)
        bias[channel] += affine.shift[channel];
    }
    if (!FitIn(layer.dtype, weights) || !FitIn(layer.dtype, bias)) return false;
    Rewrite(Tensor::OfDoubles(layer.dtype, shape, weights),
            Tensor::OfDoubles(layer.dtype, {channels}, bias));
    return true;
  }

 private:
  bool FindBranches() {
    sums_ = {&sum_};
    std::vector<Value> ends;
    Value source;
    Constants& constants = context_.constants();
    for (size_t i = 0; i < sums_.size(); ++i) {
      for (const Input& term : sums_[i]->inputs()) {
        const Node& node = *term.node;
        const auto is_constant = [&](Value input) { return constants.IsConstant(input); };
        const bool is_inner_sum = (IsSum(node) || node.op() == kAddN) && HasOneReader(node) &&
                                  std::ranges::none_of(node.inputs(), is_constant);
        if (sums_.size() + ends.size() > 2 * kMostBranches) return false;
        if (is_inner_sum) {
          sums_.push_back(&node);
          continue;
        }
        const Value own_source = LikelySource(term, constants);
        if (ends.empty()) source = own_source;
        if (own_source != source) return false;
        ends.push_back(term);
      }
    }
    for (const Value end : ends) {
      branches_.push_back(BranchEndingAt(end, context_));
      if (branches_.back().x != branches_.front().x) return false;
    }
    return branches_.size() > 1;
  }

  bool LoadFilters() {
    const PartialShape shape = context_.shapes().Of(branches_.front().x);
    input_ = shape && shape->size() == 4 ? *shape : Shape(4, kUnknownSize);
    for (Branch& branch : branches_) {
      filters_.emplace_back();
      if (branch.conv == nullptr) continue;
      const std::optional<Layer> layer = Layer::Of(*branch.conv);
      const OrRefusal<ConstantValue> filter =
          WeightsOf(*branch.conv, 1, sum_.output_type(), context_);
      if (!layer || !filter.ok() || !layer->OutputChannels(filter->stored.shape())) return false;
      // The joined filter would be a copy of one that other layers share.
      if (ExclusiveSource(*branch.conv, 1) == nullptr) return false;
      if (!FindWindows(branch, filter->stored.shape(), input_, context_.constants())) return false;
      filters_.back() = context_.constants().Load(*filter);
      if (!filters_.back()) return false;
    }
    return true;
  }

  bool ChooseHost() {
    for (const Branch& candidate : branches_) {
      const auto is_covered = [&](const Branch& branch) {
        return candidate.windows[0].Covers(branch.windows[0]) &&
               candidate.windows[1].Covers(branch.windows[1]);
      };
      if (candidate.conv != nullptr && std::ranges::all_of(branches_, is_covered))
        host_ = &candidate;
    }
    return host_ != nullptr;
  }

  // Whether branch `index` has the channels and the groups of the host, whose filter has `shape`.
  bool Fits(size_t index, const Layer& host, const Shape& shape) const {
    const Branch& branch = branches_[index];
    const int64_t channels = *host.OutputChannels(shape);
    const Affine& affine = branch.affine;
    if (affine.rank > 4) return false;
    if (!affine.uniform() && (affine.axis != host.output_channel_axis || affine.size() != channels))
      return false;
    if (branch.conv == nullptr)
      return input_.end()[host.input_channel_axis] == channels && host.Reads(shape, channels);
    const Shape& own = filters_[index]->shape();
    return branch.conv->op() == host.node->op() && own[2] == shape[2] && own[3] == shape[3] &&
           HasChannelsFirst(*branch.conv) == HasChannelsFirst(*host.node) &&
           branch.conv->device() == host.node->device();
  }

  void AddFilter(size_t index, const std::vector<double>& scale, const Layer& host,
                 const Shape& shape, std::vector<double>& weights) const {
    const auto& [rows, columns] = branches_[index].windows;
    const std::optional<Tensor>& filter = filters_[index];
    const int64_t tap_size = shape[2] * shape[3];
    const int64_t first_row = host_->windows[0].before - rows.before;
    const int64_t first_column = host_->windows[1].before - columns.before;
    for (int64_t tap = 0; tap < rows.taps * columns.taps; ++tap) {
      const int64_t place =
          (first_row + tap / columns.taps) * shape[1] + first_column + tap % columns.taps;
      for (int64_t i = 0; i < tap_size; ++i) {
        const int64_t channel = i % std::ssize(scale);
        // The value itself is a filter that hands each channel on.
        const bool is_own_channel =
            host.kind == Layer::Kind::kDepthwise || i / shape[3] == channel % shape[2];
        const double weight = filter           ? filter->DoubleAt(tap * tap_size + i)
                              : is_own_channel ? 1
                                               : 0;
        weights[place * tap_size + i] += weight * scale[channel];
      }
    }
  }

  void Rewrite(const Tensor& weights, const Tensor& bias) {
    NodeList absorbed = sums_;
    for (const Branch& branch : branches_) {
      for (const Step& step : branch.steps) {
        absorbed.push_back(step.node);
        if (step.is_batch_norm) context_.Folded(*step.node, step.statistics);
      }
      if (branch.conv != nullptr) absorbed.push_back(branch.conv);
      if (branch.pad != nullptr) absorbed.push_back(branch.pad);
    }
    const Node& conv = *host_->conv;
    const Value filter =
        AddConstantBeside(conv, conv.input(1), "/joined_weights", weights, context_);
    Operation layer = {conv.op(), {conv.input(0), filter}, AttrsWithoutShapes(conv)};
    if (std::ranges::count(*bias.Doubles(), 0.0) < bias.size()) {
      const Value terms = AddConstantBeside(conv, conv.input(1), "/joined_bias", bias, context_);
      const Value unbiased = AddHelper(conv, "/joined", std::move(layer), context_.rewriter());
      layer = Typed(kBiasAdd, bias.dtype(), {unbiased, terms});
      layer.attrs.push_back({"data_format", *conv.attr("data_format")});
    }
    Replace(sum_, std::move(layer), absorbed, context_);
  }

  const Node& sum_;
  PassContext& context_;
  NodeList sums_;
  std::vector<Branch> branches_;
  // By branch; nothing for one without a convolution.
  std::vector<std::optional<Tensor>> filters_;
  Shape input_;
  const Branch* host_ = nullptr;
};

}  // namespace

// In 16 bits, the 1 of an identity would round away much of the weight that it is added to.
bool JoinParallelBranches(const Node& sum, PassContext& context) {
  const DType dtype = sum.output_type();
  if (sum.opaque() || (dtype != DType::kFloat && dtype != DType::kDouble)) return false;
  return BranchJoiner(sum, context).Run();
}

}  // namespace graphfold
