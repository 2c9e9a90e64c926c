#include "passes/transforms/training/fold_builder.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "passes/transforms/training/node_maker.h"
#include "passes/transforms/training/variables.h"

// With z = Layer(x, W) and a bias c, the batch norm gives (z + c) * scale + shift.
//
// The plain form is Layer(x, W * scale) + (shift + c * scale).
//
// In training, `scale` is gamma / batch_sigma and jumps from batch to batch, while
// the deployed weights will be W * gamma / moving_sigma. So the training form
// folds the latter, and corrects the layer's output:
//
//   ratio = batch_sigma / moving_sigma
//   Layer(x, W * ratio * scale) * recip + offset + (shift + c * scale)
//
// Until the freeze, recip = 1 / ratio and offset = 0, which changes nothing. After
// it, recip = 1 and offset swaps the batch mean for the moving one.
//
// Only the layer itself computes in a narrow type. The gradients of the vectors are sums over the
// whole batch, which would overflow it.
//
// TensorFlow 1's quantizer finds the folded layer by the ops Mul, Layer, Mul, Add, Add.

namespace graphfold {
namespace {

using Terms = BatchNormTerms;

constexpr absl::string_view kRescaling = "post_conv_mul";
constexpr absl::string_view kOffset = "correction_add";

struct Corrections {
  Value ratio;
  Value recip;
  Value offset;
};

class Builder {
 public:
  Builder(const TrainingFold& fold, absl::string_view scope, PassContext& context)
      : fold_(fold),
        rewriter_(context.rewriter()),
        shapes_(context.shapes()),
        named_(rewriter_, scope, fold.batch_norm->device(), fold.parameter_dtype),
        inner_(rewriter_, InScope(scope, "BatchNorm_Fold"), fold.batch_norm->device(),
               fold.parameter_dtype) {}

  void Build(StepTest* freeze) {
    if (fold_.bias) {
      bias_ = Flat("bias", Widened("bias", fold_.bias->node->input(fold_.bias->slot)));
    }
    const Terms terms = std::visit([&](const auto& each) { return TermsOf(each); }, fold_.spelling);
    std::optional<Corrections> corrections;
    if (fold_.averages) corrections = Correct(terms, *fold_.averages, freeze);

    Value weights = Widened("weights", fold_.layer.node->input(fold_.layer.weights_slot));
    if (corrections) {
      weights = named_.Apply(Op::kMul, "correction_mult",
                             {AlongWeights("ratio", corrections->ratio), weights});
    }
    weights = named_.Apply(Op::kMul, "mul_fold", {weights, AlongWeights("scale", terms.scale)});
    weights = inner_.Cast("weights/narrowed", weights, fold_.parameter_dtype, fold_.layer.dtype);
    Value output = Copy(*fold_.layer.node, fold_.layer.weights_slot, weights);
    for (const Node* node : fold_.rearrangements) output = Copy(*node, 0, output);
    output = Widened("output", output);
    if (corrections) {
      output =
          named_.Apply(Op::kMul, kRescaling, {output, AlongOutput("recip", corrections->recip)});
      output =
          named_.Apply(Op::kAdd, kOffset, {output, AlongOutput("offset", corrections->offset)});
    }
    TakeOver(named_.Apply(Op::kAdd, "add_fold", {output, AlongOutput("shift", Shift(terms))}));
  }

  void StopAverages(StepTest& freeze) {
    const Value frozen = freeze.Reached(inner_, "frozen");
    for (const MovingAverage& average : {fold_.averages->mean, fold_.averages->variance})
      Stop(average, Read("average", average), frozen);
  }

 private:
  Terms TermsOf(const UnfusedBatchNorm& parts) {
    Terms terms{.epsilon = parts.epsilon,
                .scale = Flat("scale", parts.scale),
                .shift = Flat("shift", parts.shift)};
    if (fold_.averages) {
      terms.mean = Flat("batch_mean", parts.mean);
      terms.variance = Flat("batch_variance", parts.variance);
    }
    return terms;
  }

  Terms TermsOf(const BatchNorm& op) {
    return AddTerms(op, fold_.input, op.dtype, fold_.layout, inner_);
  }

  Corrections Correct(const Terms& terms, const TrainingFold::MovingAverages& averages,
                      StepTest* freeze) {
    // Read once, so that an update in the same run cannot come between ratio and recip.
    const Value stored_variance = Read("moving_variance", averages.variance);
    const Value moving_sigma =
        Sigma("moving_sigma", Flat("moving_variance", stored_variance), terms.epsilon);
    const Value batch_sigma = Sigma("batch_sigma", terms.variance, terms.epsilon);
    const Value ratio = inner_.Apply(Op::kRealDiv, "ratio", {batch_sigma, moving_sigma});
    const Value recip = inner_.Apply(Op::kRealDiv, "recip", {moving_sigma, batch_sigma});
    const Value zeros = inner_.Apply(Op::kZerosLike, "zeros", {ratio});
    if (freeze == nullptr) return {ratio, recip, zeros};

    const Value frozen = freeze->Reached(inner_, "frozen");
    const Value stored_mean = Read("moving_mean", averages.mean);
    Stop(averages.mean, stored_mean, frozen);
    Stop(averages.variance, stored_variance, frozen);
    const Value moving_scale = inner_.Apply(Op::kMul, "moving_scale", {terms.scale, ratio});
    const Value offset = inner_.Apply(
        Op::kSub, "frozen_offset",
        {Centering("batch_centering", terms.mean, terms.scale),
         Centering("moving_centering", Flat("moving_mean", stored_mean), moving_scale)});
    const Value ones = inner_.Apply(Op::kOnesLike, "ones", {ratio});
    return {ratio, inner_.Apply(Op::kSelect, "chosen_recip", {frozen, ones, recip}),
            inner_.Apply(Op::kSelect, "chosen_offset", {frozen, offset, zeros})};
  }

  Value Sigma(absl::string_view name, Value variance, Value epsilon) {
    const Value radicand = inner_.Apply(Op::kAdd, InScope(name, "radicand"), {variance, epsilon});
    return inner_.Apply(Op::kSqrt, name, {radicand});
  }

  // (mean - c) * scale
  Value Centering(absl::string_view name, Value mean, Value scale) {
    if (bias_) mean = inner_.Apply(Op::kSub, InScope(name, "mean"), {mean, *bias_});
    return inner_.Apply(Op::kMul, name, {mean, scale});
  }

  // shift + c * scale
  Value Shift(const Terms& terms) {
    if (!bias_) return terms.shift;
    const Value scaled = inner_.Apply(Op::kMul, "scaled_bias", {*bias_, terms.scale});
    return inner_.Apply(Op::kAdd, "biased_shift", {terms.shift, scaled});
  }

  Value Read(absl::string_view name, const MovingAverage& average) {
    return inner_.Add(name, ReadOf(*average.variable)).output();
  }

  // Once `frozen`, the update still runs, but leaves the variable at `stored`.
  void Stop(const MovingAverage& average, Value stored, Value frozen) {
    const auto [update, slot] = average.valve;
    const Value moving = update->input(slot);
    const Value still =
        average.valve_is_rate ? inner_.Apply(Op::kZerosLike, "zero_rate", {moving}) : stored;
    rewriter_.SetInput(*update, slot,
                       inner_.Apply(Op::kSelect, "chosen_update", {frozen, still, moving}));
  }

  // `node` again, with another input in `slot`.
  Value Copy(const Node& node, int slot, Value input) {
    Operation operation{node.op(),
                        {node.inputs().begin(), node.inputs().end()},
                        {node.attrs().begin(), node.attrs().end()}};
    operation.inputs[slot] = input;
    const Node& copy =
        rewriter_.Add(absl::StrCat(node.name(), kFoldSuffix), std::move(operation), node.device());
    rewriter_.AddControls(copy, NodesOf(node.controls()));
    return copy.output();
  }

  void TakeOver(Value folded) {
    for (const Node* node : fold_.bypassed) {
      rewriter_.AddControls(*folded.node, NodesOf(node->controls()));
    }
    const Node& result = *fold_.result;
    folded = inner_.Cast("output/narrowed", folded, fold_.parameter_dtype, result.output_type());
    TakeOverResult(result, folded, named_, rewriter_);
  }

  Value Widened(absl::string_view name, Value value) {
    return inner_.Cast(InScope(name, "widened"), value, fold_.layer.dtype, fold_.parameter_dtype);
  }

  Value Flat(absl::string_view name, Value value) {
    if (shapes_.RankOf(value) == 1) return value;
    return inner_.Reshape(InScope(name, "flat"), value, {fold_.layout.channels});
  }

  Value AlongOutput(absl::string_view name, Value vector) {
    return inner_.Shaped(name, vector, fold_.layout.VectorShape());
  }

  Value AlongWeights(absl::string_view name, Value vector) {
    Shape shape = {fold_.layout.channels};
    if (fold_.layer.kind == Layer::Kind::kDepthwise) {
      shape.assign(fold_.weights_shape.end() - 2, fold_.weights_shape.end());
    } else if (fold_.layer.weights_transposed) {
      shape.push_back(1);
    }
    return inner_.Shaped(name, vector, shape);
  }

  const TrainingFold& fold_;
  Rewriter& rewriter_;
  Shapes& shapes_;
  // For the nodes whose names other tools know, and for the rest.
  NodeMaker named_;
  NodeMaker inner_;
  std::optional<Value> bias_;
};

}  // namespace

void BuildTrainingFold(const TrainingFold& fold, absl::string_view scope, StepTest* freeze,
                       PassContext& context) {
  Builder(fold, scope, context).Build(freeze);
}

void StopAveragesOf(const TrainingFold& copy, StepTest& freeze, PassContext& context) {
  Builder(copy, copy.batch_norm->name(), context).StopAverages(freeze);
}

bool IsFoldCorrection(const Node& node) {
  const absl::string_view name = node.name().substr(node.name().rfind('/') + 1);
  return (node.op() == Op::kMul && name == kRescaling) ||
         (node.op() == Op::kAdd && name == kOffset);
}

}  // namespace graphfold
