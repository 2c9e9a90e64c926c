#include "passes/transforms/quantize/int8_candidates.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "passes/analysis/patterns.h"
#include "passes/transforms/affine/layers.h"

namespace graphfold {
namespace {

// Outside these, the products of steps would not be normal floats.
constexpr float kLeastLimit = 1e-12F;
constexpr float kLargestLimit = 1e12F;
// A bias becomes an int32 of steps, to which the products are then added.
constexpr double kMostBiasSteps = 1 << 30;

bool IsUsable(const Int8Format& format) {
  return format.limit >= kLeastLimit && format.limit <= kLargestLimit;
}

double SizeOf(const ValueStatistics& value) {
  return static_cast<double>(ElementCount(value.shape).value_or(0));
}

// Without VNNI, two products are summed in 16 bits, which larger weights overflow. For a signed
// input oneDNN halves the weights itself. A depthwise convolution sums in 32 bits.
Rounding RoundingFor(const Int8Layer& layer, Int8Cpu cpu) {
  const Shape& shape = layer.weights->shape();
  Rounding rounding = {.taps = shape.size() == 4 ? shape[0] * shape[1] : 1,
                       .channels = std::ssize(layer.bias)};
  const bool sums_wide =
      layer.node->op() == Op::kDepthwiseConv2dNative && shape[2] > 1 && shape[3] == 1;
  if (cpu == Int8Cpu::kAvx2 && !sums_wide) {
    rounding.stride = layer.input_format.is_signed ? 2 : 1;
    rounding.largest = 63 * rounding.stride;
  }
  for (const double bias : layer.bias) {
    const double reach = std::fabs(bias) + layer.output_format.limit + layer.summand_format.limit;
    rounding.least_steps.push_back(reach / layer.input_format.step() / kMostBiasSteps);
  }
  return rounding;
}

void CorrectForDrift(const ValueStatistics& input, Int8Layer& layer) {
  const std::vector<double> drift = RoundingDrift(input, layer.input_format.grid());
  const std::vector<double> added = Layer::Of(*layer.node)->ResponseTo(*layer.weights, drift);
  for (size_t i = 0; i < added.size(); ++i)
    layer.bias_correction[i] -= static_cast<float>(added[i]);
}

bool AreAlike(const Int8Layer& a, const Int8Layer& b) {
  return a.node->op() == b.node->op() && !a.is_pool() && a.bias == b.bias &&
         a.ceiling == b.ceiling && a.weights->shape() == b.weights->shape() &&
         a.weights->bytes().view() == b.weights->bytes().view();
}

// By node, whether its values follow from those of an input. TensorFlow may make a constant of any
// other, even with ops that graphfold cannot evaluate.
std::vector<bool> NodesThatVary(const Graph& graph) {
  std::vector<bool> varies(graph.id_limit());
  const auto input_varies = [&varies](const Input& input) { return varies[input.node->id()]; };
  for (const Node* node : graph.ProducersFirst()) {
    const bool is_input = node->opaque() || HasTrait(*node, kTakesFeed) || node->op() == Op::k_Arg;
    const bool reads_shape_alone =
        HasTrait(*node, kMeasuresShape) || IsOneOf(*node, {Op::kZerosLike, Op::kOnesLike});
    varies[node->id()] =
        is_input || (!reads_shape_alone && std::ranges::any_of(node->inputs(), input_varies));
  }
  return varies;
}

class Finder {
 public:
  Finder(const Statistics& statistics, Int8Cpu cpu, PassContext& context)
      : statistics_(statistics),
        cpu_(cpu),
        context_(context),
        varies_(NodesThatVary(context.graph())) {}

  absl::StatusOr<Int8Candidates> Run() && {
    NodeList unreached;
    for (const Node* node : context_.graph().ProducersFirst()) {
      GF_RETURN_IF_ERROR(context_.CheckLimits());
      const bool is_layer = RecordOf(node->op()).layer.kind != LayerForm::Kind::kNone;
      if (!is_layer && !IsOneOf(*node, {Op::kMaxPool, Op::kAvgPool})) continue;
      if (statistics_.contains(node->output()) || node->output_type() != DType::kFloat) {
        GF_RETURN_IF_ERROR(Consider(*node));
      } else if (is_layer) {
        unreached.push_back(node);
      }
    }
    // A layer with a sum reads what may come after its convolution.
    std::vector<int> place(context_.graph().id_limit());
    int next = 0;
    for (const Node* node : context_.graph().ProducersFirst()) place[node->id()] = next++;
    std::ranges::sort(found_.layers, {},
                      [&](const auto& layer) { return place[layer.last->id()]; });
    for (const Node* node : unreached) {
      GF_RETURN_IF_ERROR(context_.CheckLimits());
      ConsiderCopy(*node);
    }
    std::ranges::sort(found_.copies, {},
                      [&](const auto& copy) { return place[copy.layer.last->id()]; });
    return std::move(found_);
  }

 private:
  absl::Status Consider(const Node& node) {
    const auto may_take_sum = [&](const Int8Layer& layer) {
      return !taken_sums_.contains(layer.sum) && !FormatOf(layer.input).is_signed &&
             MayOverwrite(layer.summand);
    };
    OrRefusal<Int8Layer> matched = MatchInt8Layer(node, may_take_sum, context_);
    if (matched.ok()) SetFormats(*matched);
    const std::optional<Refusal> refusal = matched.ok() ? RefusalOf(*matched) : matched.refusal();
    if (refusal) {
      found_.refusals.emplace_back(&node, *refusal);
      return absl::OkStatus();
    }
    Int8Layer& layer = found_.layers.emplace_back(std::move(*matched));
    if (layer.sum != nullptr) taken_sums_.insert(layer.sum);
    formats_[layer.output()] = layer.output_format;
    layer.input_size = SizeOf(StatisticsOf(layer.input));
    layer.output_size = SizeOf(StatisticsOf(layer.output()));
    if (layer.is_pool()) return absl::OkStatus();
    layer.products = layer.output_size * static_cast<double>(layer.weights->size()) /
                     static_cast<double>(layer.bias.size());
    return RoundWeights(layer);
  }

  void ConsiderCopy(const Node& node) {
    for (const bool takes_sum : {true, false}) {
      const auto may_take_sum = [&](const Int8Layer& layer) {
        return takes_sum && MayOverwrite(layer.summand);
      };
      const OrRefusal<Int8Layer> matched = MatchInt8Layer(node, may_take_sum, context_);
      if (!matched.ok()) break;
      const auto is_original = [&](const Int8Layer& layer) {
        return AreAlike(layer, *matched) && (layer.sum == nullptr) == (matched->sum == nullptr);
      };
      // A layer that the model calls twice has two ranges.
      if (std::ranges::count_if(found_.layers, is_original) != 1) continue;
      const auto original = std::ranges::find_if(found_.layers, is_original);
      Int8Layer copy = *original;
      std::tie(copy.node, copy.bias_add, copy.sum, copy.last) =
          std::tie(matched->node, matched->bias_add, matched->sum, matched->last);
      std::tie(copy.input, copy.summand) = std::tie(matched->input, matched->summand);
      copy.padding = matched->padding;
      found_.copies.push_back(
          {std::move(copy), static_cast<size_t>(original - found_.layers.begin())});
      return;
    }
    found_.refusals.emplace_back(&node, Because("the samples do not reach it"));
  }

  // TensorFlow crashes as it writes a sum over a constant.
  bool MayOverwrite(Value summand) const { return varies_[summand.node->id()]; }

  const ValueStatistics& StatisticsOf(Value value) const {
    const auto found = statistics_.find(value);
    return found == statistics_.end() ? unknown_ : found->second;
  }

  Int8Format Covering(Value value, bool is_signed) const {
    const Interval range = StatisticsOf(value).range;
    return {is_signed, std::max(-range.low, range.high)};
  }

  Int8Format FormatOf(Value value) const {
    const auto made = formats_.find(value);
    if (made != formats_.end()) return made->second;
    return Covering(value, StatisticsOf(value).range.low < 0);
  }

  void SetFormats(Int8Layer& layer) const {
    layer.input_format = FormatOf(layer.input);
    layer.output_format =
        layer.is_pool() ? layer.input_format : Covering(layer.output(), layer.ceiling == 0);
    if (layer.sum == nullptr) return;
    layer.summand_format = FormatOf(layer.summand);
    if (!layer.summand_format.is_signed) return;
    const Interval range = StatisticsOf(layer.summand).range;
    layer.summand_format = {false, range.high - range.low, range.low};
  }

  std::optional<Refusal> RefusalOf(const Int8Layer& layer) const {
    if (!IsUsable(layer.input_format) || !IsUsable(layer.output_format) ||
        (layer.sum != nullptr && !IsUsable(layer.summand_format))) {
      return Because("its values are all zero on the samples, or have no finite range");
    }
    if (layer.is_pool()) return std::nullopt;
    // TensorFlow's int8 convolution ends the process on these.
    if (StatisticsOf(layer.input).shape.back() != layer.weights->shape().end()[-2])
      return Because("it is grouped");
    if (layer.node->op() == Op::kDepthwiseConv2dNative &&
        (layer.ceiling == 0 || layer.input_format.is_signed)) {
      return Because("an int8 depthwise convolution needs a Relu before it and after it");
    }
    return std::nullopt;
  }

  absl::Status RoundWeights(Int8Layer& layer) const {
    const Resources& resources = context_.resources();
    GF_ASSIGN_OR_RETURN(layer.rounded,
                        ChannelWeights::Of(*layer.weights, RoundingFor(layer, cpu_), resources));
    const ValueStatistics& input = StatisticsOf(layer.node->input(0));
    GF_ASSIGN_OR_RETURN(
        layer.bias_correction,
        BiasCorrection(*layer.node, *layer.weights, *layer.rounded, input.means, resources));
    if (!layer.bias_correction.empty()) CorrectForDrift(input, layer);
    layer.bias_correction.resize(layer.bias.size());
    return absl::OkStatus();
  }

  const Statistics& statistics_;
  const ValueStatistics unknown_;
  Int8Cpu cpu_;
  PassContext& context_;
  const std::vector<bool> varies_;
  Int8Candidates found_;
  absl::flat_hash_map<Value, Int8Format> formats_;
  absl::flat_hash_set<const Node*> taken_sums_;
};

}  // namespace

absl::StatusOr<Int8Candidates> FindInt8Candidates(const Statistics& statistics, Int8Cpu cpu,
                                                  PassContext& context) {
  return Finder(statistics, cpu, context).Run();
}

}  // namespace graphfold
