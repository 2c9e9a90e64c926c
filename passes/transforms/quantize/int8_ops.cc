#include "passes/transforms/quantize/int8_ops.h"

#include <map>
#include <utility>

#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

// The attribute of a node whose output a sum writes over. It holds the name of that sum, so that
// no optimizer takes two such nodes for one.
constexpr absl::string_view kSummandMark = "_overwritten_by";

Op FusedOpOf(const Int8Layer& layer, const Int8Format& output) {
  if (layer.node->op() == Op::kDepthwiseConv2dNative)
    return Op::kQuantizedDepthwiseConv2DWithBiasAndReluAndRequantize;
  if (layer.sum != nullptr) return Op::kQuantizedConv2DWithBiasSumAndReluAndRequantize;
  return output.is_signed ? Op::kQuantizedConv2DWithBiasAndRequantize
                          : Op::kQuantizedConv2DWithBiasAndReluAndRequantize;
}

Tensor FloatVector(const std::vector<double>& values) {
  return Tensor::OfDoubles(DType::kFloat, {std::ssize(values)}, values);
}

class Emitter {
 public:
  Emitter(const Int8Plan& plan, Rewriter& rewriter) : plan_(plan), rewriter_(rewriter) {}

  void Run() {
    // The plan reads the float graph, which the edits change.
    for (const Int8Layer* layer : plan_.layers()) formats_[layer] = plan_.OutputFormatOf(*layer);
    for (const Int8Layer* layer : plan_.layers()) {
      rewriter_.Begin("quantize_layer", *layer->node);
      owner_ = layer->node;
      const Int8Format& format = formats_[layer];
      const Value result = layer->is_pool() ? Pool(*layer) : Convolve(*layer, format);
      made_[layer->output()].emplace_back(format, result);
      rewriter_.Redefine(*layer->last, Dequantized(result, format));
    }
    rewriter_.EraseOrphans();
  }

 private:
  Value Add(absl::string_view suffix, Operation operation) {
    return AddHelper(*owner_, suffix, std::move(operation), rewriter_);
  }

  // Ranges are most of the new nodes, and many are equal.
  Value Scalar(float value) {
    const auto [entry, is_new] = scalars_.try_emplace({owner_->device(), value});
    if (is_new)
      entry->second = Add("/bound", Constant(Tensor::OfDoubles(DType::kFloat, {}, {value})));
    return entry->second;
  }

  void AppendRange(const Int8Format& format, Operation& operation) {
    operation.inputs.push_back(Scalar(format.is_signed ? -format.limit : 0));
    operation.inputs.push_back(Scalar(format.limit));
  }

  void Append(Value value, const Int8Format& format, Operation& operation) {
    operation.inputs.push_back(value);
    AppendRange(format, operation);
  }

  static Attrs InMode(absl::string_view mode, const Int8Format& format) {
    return {{"T", AttrValue::Type(format.dtype())}, {"mode", AttrValue::String(mode)}};
  }

  // The mode SCALED would go to oneDNN, whose kernel ends the process on an empty batch.
  Operation Dequantized(Value value, const Int8Format& format) {
    const float low = format.is_signed ? -128 * format.step() : 0;
    return {Op::kDequantize,
            {value, Scalar(low), Scalar(format.limit)},
            InMode("MIN_COMBINED", format)};
  }

  Value InFormat(Value value, const Int8Format& format) {
    for (const auto& [made_format, made] : made_[value]) {
      if (made_format == format) return made;
    }
    Value shifted = value;
    if (format.origin != 0)
      shifted = Add("/shifted", Typed(Op::kSub, DType::kFloat, {value, Scalar(format.origin)}));
    // oneDNN's kernel takes the larger end for 127.5 steps, and TensorFlow's own the upper for 127.
    const float low = format.is_signed ? -127.5F * format.step() : 0;
    Operation quantize = {
        Op::kQuantizeV2, {shifted, Scalar(low), Scalar(format.limit)}, InMode("SCALED", format)};
    quantize.attrs.push_back({"round_mode", AttrValue::String("HALF_TO_EVEN")});
    quantize.attrs.push_back({"ensure_minimum_range", AttrValue::Float(0)});
    return made_[value].emplace_back(format, Add("/quantize", std::move(quantize))).second;
  }

  Value Reshaped(Value value, absl::Span<const int64_t> shape, absl::string_view suffix) {
    const Value sizes = Add("/shape", Constant(IntVector(shape)));
    return Add(suffix, Typed(Op::kReshape, value.dtype(), {value, sizes}));
  }

  Value Pool(const Int8Layer& layer) {
    const Node& node = *layer.node;
    Operation pool =
        Typed(node.op() == Op::kMaxPool ? Op::kQuantizedMaxPool : Op::kQuantizedAvgPool,
              layer.input_format.dtype(), {});
    Append(InFormat(layer.input, layer.input_format), layer.input_format, pool);
    for (const absl::string_view name : {"ksize", "strides", "padding"})
      pool.attrs.push_back({name, *node.attr(name)});
    return Add("/int8", std::move(pool));
  }

  static Attrs ConvolutionAttrs(const Int8Layer& layer, const Int8Format& output) {
    Attrs attrs = {{"Tinput", AttrValue::Type(layer.input_format.dtype())},
                   {"Tfilter", AttrValue::Type(DType::kQint8)},
                   {"Tbias", AttrValue::Type(DType::kFloat)},
                   {"out_type", AttrValue::Type(output.dtype())}};
    const Node& node = *layer.node;
    // The kernel obeys `padding_list`, but TensorFlow infers a depthwise op's shape without it.
    const bool is_same = node.StringAttr("padding") == "SAME" ||
                         (node.op() == Op::kDepthwiseConv2dNative && !layer.padding.empty());
    attrs.push_back({"padding", AttrValue::String(is_same ? "SAME" : "VALID")});
    for (const absl::string_view name : {"strides", "dilations"}) {
      const AttrValue* given = node.attr(name);
      attrs.push_back({name, given != nullptr ? *given : AttrValue::Ints({1, 1, 1, 1})});
    }
    if (!layer.padding.empty()) attrs.push_back({"padding_list", AttrValue::Ints(layer.padding)});
    if (layer.sum != nullptr) attrs.push_back({"Tsummand", AttrValue::Type(DType::kQuint8)});
    return attrs;
  }

  // A MatMul is a convolution of one tap, which has a range for each channel as no int8 MatMul has.
  Value Convolve(const Int8Layer& layer, const Int8Format& output) {
    const bool is_matrix = layer.weights->rank() == 2;
    Shape shape = layer.weights->shape();
    if (is_matrix) shape.insert(shape.begin(), {1, 1});
    Value input = InFormat(layer.input, layer.input_format);
    if (is_matrix) input = Reshaped(input, {1, 1, -1, shape[2]}, "/pixels");
    std::vector<double> bias = layer.bias;
    std::vector<double> lows;
    std::vector<double> highs;
    for (size_t channel = 0; channel < bias.size(); ++channel) {
      bias[channel] += layer.bias_correction[channel] + layer.summand_format.origin - output.origin;
      highs.push_back(127.0 * layer.rounded->steps[channel]);
      lows.push_back(-highs.back());
    }
    const Tensor filter = *Tensor::View(DType::kQint8, shape, layer.rounded->integers.bytes());
    Operation fused = {
        FusedOpOf(layer, output),
        {input, Add("/filter", Constant(filter)), Add("/bias", Constant(FloatVector(bias)))},
        ConvolutionAttrs(layer, output)};
    AppendRange(layer.input_format, fused);
    fused.inputs.push_back(Add("/min", Constant(FloatVector(lows))));
    fused.inputs.push_back(Add("/max", Constant(FloatVector(highs))));
    AppendRange(output, fused);
    if (layer.sum != nullptr) {
      const Value summand = InFormat(layer.summand, layer.summand_format);
      rewriter_.SetAttr(*summand.node, kSummandMark, AttrValue::String(layer.sum->name()));
      Append(summand, layer.summand_format, fused);
    }
    const Value result = Add("/int8", std::move(fused));
    return is_matrix ? Reshaped(result, {-1, shape[3]}, "/rows") : result;
  }

  const Int8Plan& plan_;
  Rewriter& rewriter_;
  // New nodes take their names and device from it.
  const Node* owner_ = nullptr;
  absl::flat_hash_map<const Int8Layer*, Int8Format> formats_;
  // The forms in 8 bits that each float value has so far.
  absl::flat_hash_map<Value, std::vector<std::pair<Int8Format, Value>>> made_;
  std::map<std::pair<absl::string_view, float>, Value> scalars_;
};

}  // namespace

void EmitInt8Ops(const Int8Plan& plan, Rewriter& rewriter) { Emitter(plan, rewriter).Run(); }

}  // namespace graphfold
