#include "passes/transforms/affine/apply.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "passes/analysis/patterns.h"
#include "passes/rewrite/identities.h"
#include "passes/transforms/affine/weights.h"

namespace graphfold {
namespace {

// So that thousands of differently scaled copies are not all compared.
constexpr size_t kMostRememberedCopies = 16;

// The step still waits for what its constants did, unless `kept` shows that the layer does.
void KeepAnchors(const Step& step, const NodeList& kept, Rewriter& rewriter) {
  for (const Node* anchor : step.anchors) {
    if (!anchor->erased() && std::ranges::find(kept, anchor) == kept.end())
      rewriter.AddControl(*step.node, *anchor);
  }
}

// Removes a step that has become an Identity. One that keeps its value hands its
// name to the node that now computes it.
void Remove(const Node& identity, bool keeps_value, Rewriter& rewriter) {
  if (!keeps_value || !MergeIdentityIntoInput(identity, rewriter))
    BypassIdentity(identity, rewriter);
}

bool WaitsFor(const Node& waiter, const Node& source) {
  return std::ranges::count(waiter.controls(), &source, &Link::node) > 0;
}

// Whether `weights` are stored in a narrower type, and too large for fold_constants to widen.
bool AreStoredNarrow(Value weights, Constants& constants) {
  const Value widened = Behind(weights, {Op::kIdentity, Op::kMul});
  if (widened.node->op() != Op::kCast || !IsFloating(widened.node->input_type(0))) return false;
  const ConstantFacts facts = *constants.Describe(weights);
  return facts.stored_bytes > std::max(kSmallConstantBytes, facts.source_bytes);
}

// The factors as a tensor that broadcasts against weights of this shape.
Tensor AsTensor(const ChannelFactors& scaling, const Shape& weights, DType dtype) {
  Shape shape;
  int64_t span = 1;
  for (auto size = weights.rbegin(); span < scaling.inner * std::ssize(scaling.factors); ++size) {
    shape.insert(shape.begin(), span < scaling.inner ? 1 : *size);
    span *= *size;
  }
  return Tensor::OfDoubles(dtype, shape, scaling.factors);
}

// These nodes keep their names, but not their values.
void ForgetChangedMoments(const FoldPlan& plan, Findings& findings) {
  if (!findings.moments) return;
  if (plan.backward) {
    for (const Absorption& absorption : plan.absorptions)
      findings.moments->erase(absorption.layer.node->name());
  } else {
    for (const Step& step : plan.steps) findings.moments->erase(step.node->name());
  }
}

}  // namespace

const Node& FoldApplier::AddConstant(absl::string_view name, StoredTensor value,
                                     const NodeList& anchors, absl::string_view device) {
  const Node& constant = context_.rewriter().Add(name, Constant(std::move(value)), device);
  context_.rewriter().AddControls(constant, anchors);
  return constant;
}

void FoldApplier::RememberCopy(const Absorption& absorption, const Node& weights,
                               std::vector<Copy>& copies) {
  if (copies.size() == kMostRememberedCopies) return;
  copies.push_back({absorption.scaling, absorption.anchors, &weights, weights.revision()});
}

void FoldApplier::StoreScaled(const Absorption& absorption) {
  Rewriter& rewriter = context_.rewriter();
  const Node& layer = *absorption.layer.node;
  Value original = layer.input(absorption.slot);
  if (const Node* constant = ConstBehindIdentities(original)) original = constant->output();
  const auto key = std::tuple(original.node, original.port, original.node->revision());
  if (const auto known = copies_.find(key); known != copies_.end()) {
    for (const Copy& copy : known->second) {
      if (!copy.node->erased() && copy.node->revision() == copy.revision &&
          copy.scaling == absorption.scaling && copy.anchors == absorption.anchors) {
        return rewriter.SetInput(layer, absorption.slot, copy.node->output());
      }
    }
  }
  context_.graph().meter().Charge(absorption.scaling.factors.size() * sizeof(double));
  const DType dtype = absorption.layer.dtype;
  // Stored anew, they would either double in size or be rounded to 16 bits a second time.
  if (AreStoredNarrow(layer.input(absorption.slot), context_.constants()) &&
      FitIn(dtype, absorption.scaling.factors)) {
    const Tensor factors = AsTensor(absorption.scaling, absorption.scaled->shape(), dtype);
    const Node& constant = AddConstant(absl::StrCat(layer.name(), "/factors"), factors,
                                       absorption.anchors, layer.device());
    const Node& product = rewriter.Add(
        absl::StrCat(layer.name(), scope_.weights_suffix),
        Typed(Op::kMul, dtype, {layer.input(absorption.slot), constant.output()}), layer.device());
    return rewriter.SetInput(layer, absorption.slot, product.output());
  }
  const Node* weights = scope_.reuses_weights ? ExclusiveSource(layer, absorption.slot) : nullptr;
  if (weights != nullptr) {
    rewriter.Redefine(*weights, Constant(*absorption.scaled));
    rewriter.AddControls(*weights, absorption.anchors);
  } else {
    weights = &AddConstant(absl::StrCat(layer.name(), scope_.weights_suffix), *absorption.scaled,
                           absorption.anchors, layer.device());
  }
  if (weights != original.node && scope_.reuses_weights)
    RememberCopy(absorption, *weights, copies_[key]);
  rewriter.SetInput(layer, absorption.slot, weights->output());
}

void FoldApplier::AddBias(const Absorption& absorption, const FoldPlan& plan) {
  Rewriter& rewriter = context_.rewriter();
  const Layer& layer = absorption.layer;
  const Node* host = absorption.bias_host;
  const absl::string_view device = (host != nullptr ? host : plan.steps.front().node)->device();
  context_.graph().meter().Charge(absorption.bias.size() * SizeOf(layer.dtype));
  const Shape shape = absorption.bias_shape.value_or(Shape{std::ssize(absorption.bias)});
  const Node& bias = AddConstant(absl::StrCat(layer.node->name(), scope_.bias_suffix),
                                 Tensor::OfDoubles(layer.dtype, shape, absorption.bias),
                                 absorption.anchors, device);
  Operation bias_add =
      Typed(absorption.bias_shape ? Op::kAddV2 : Op::kBiasAdd, layer.dtype,
            {host != nullptr ? host->input(0) : layer.node->output(), bias.output()});
  const AttrValue& format = layer.output_channel_axis == -1 ? channels_last_ : channels_first_;
  bias_add.attrs.push_back(absorption.bias_shape ? Attr{kBiasMark, AttrValue::Bool(true)}
                                                 : Attr{"data_format", format});
  if (host != nullptr) return rewriter.Redefine(*host, std::move(bias_add));
  const Node& added = rewriter.Add(absorption.bias_add_name, std::move(bias_add), device);
  if (layer.node->pinned()) {
    rewriter.InsertAfterAndTakeName(*layer.node, added,
                                    absl::StrCat(layer.node->name(), "/unbiased"));
  } else {
    rewriter.ReplaceAllUsesWith(layer.node->output(), added.output());
  }
}

void FoldApplier::Respell(const Step& step, Op op, absl::string_view suffix,
                          const StoredTensor& value) {
  context_.graph().meter().Charge(value.stored_bytes());
  const Node& node = *step.node;
  const Node& constant =
      AddConstant(absl::StrCat(node.name(), suffix), value, step.anchors, node.device());
  const Value input = node.op() == Op::kIdentity ? node.input(0) : step.input();
  context_.rewriter().Redefine(node, Typed(op, step.dtype, {input, constant.output()}));
}

void FoldApplier::Apply(const FoldPlan& plan) {
  Rewriter& rewriter = context_.rewriter();
  const Absorption& first = plan.absorptions.front();
  ForgetChangedMoments(plan, context_.findings());
  for (const Step& step : plan.steps) {
    rewriter.Redefine(*step.node, Typed(Op::kIdentity, first.layer.dtype, {step.input()}));
    KeepAnchors(step, plan.backward ? first.anchors : NodeList(), rewriter);
  }
  for (const Absorption& absorption : plan.absorptions) {
    if (absorption.scaled) StoreScaled(absorption);
    if (!absorption.bias.empty()) AddBias(absorption, plan);
  }
  const Step& last = plan.steps.front();
  if (plan.remainder)
    Respell(last, Op::kAddV2, "/shift",
            plan.remainder->AsTensor(last.dtype, plan.remainder->shift));
  // The constants of the steps go first, since what they wait for would keep an Identity.
  rewriter.EraseOrphans();
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    if (step->node->op() == Op::kIdentity)
      Remove(*step->node, plan.backward && step->node == last.node, rewriter);
    if (step->is_batch_norm) context_.Folded(*step->node, step->statistics);
  }
  // What a factor waited for goes from the layer to the constant that holds it now.
  const Node& layer = *first.layer.node;
  const Node& weights = *layer.input(first.slot).node;
  for (const Node* anchor : last.anchors) {
    if (first.scaled && weights.uses().size() == 1 && weights.control_users().empty() &&
        WaitsFor(layer, *anchor)) {
      rewriter.AddControl(weights, *anchor);
      rewriter.RemoveControl(layer, *anchor);
    }
  }
  rewriter.EraseOrphans();
}

void FoldApplier::Shorten(absl::Span<const Step> steps) {
  Rewriter& rewriter = context_.rewriter();
  const Affine affine = Composed(steps);
  const Step& first = steps.front();
  const Step& last = steps.back();
  const auto* heart = std::ranges::find_if(steps, &Step::is_batch_norm);
  const Lineage lineage = heart == steps.end() ? Lineage() : Lineage{heart->statistics, true};
  Respell(first, Op::kMul, "/scale",
          StoredTensor(affine.AsTensor(first.dtype, affine.scale)).WithLineage(lineage));
  if (affine.shifts()) Respell(last, Op::kAdd, "/shift", affine.AsTensor(last.dtype, affine.shift));
  const absl::Span<const Step> needless =
      steps.subspan(1, steps.size() - (affine.shifts() ? 2 : 1));
  for (const Step& step : needless) {
    rewriter.Redefine(*step.node, Typed(Op::kIdentity, step.dtype, {step.input()}));
    KeepAnchors(step, first.anchors, rewriter);
  }
  for (const Step& step : needless) Remove(*step.node, &step == &last, rewriter);
  rewriter.EraseOrphans();
}

}  // namespace graphfold
