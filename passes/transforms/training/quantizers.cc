#include "passes/transforms/training/quantizers.h"

#include "absl/strings/str_cat.h"
#include "passes/analysis/patterns.h"

namespace graphfold {
namespace {

constexpr double kInitialMax = 6;
constexpr double kRangeDecay = 0.999;

// The value of a variable once `write` has run. No gradient flows back through it.
Value ValueAfter(const Node& write, const NodeMaker& make, absl::string_view name,
                 Rewriter& rewriter) {
  const Node& read = make.Add(name, ReadOf(*write.input(0).node));
  rewriter.AddControl(read, write);
  return read.output();
}

}  // namespace

struct Quantizers::End {
  absl::string_view name;
  Op reduction;
  Op opposite_reduction;
  Op choice;
  double initial_value;
};

Quantizers::Quantizers(const Options& options, PassContext& context)
    : options_(options), rewriter_(context.rewriter()) {
  const NodeList nodes = context.graph().Nodes();
  const auto variable =
      std::ranges::find_if(nodes, [](const Node* n) { return HasTrait(*n, kIsVariable); });
  if (variable != nodes.end()) variable_device_ = (*variable)->device();
}

void Quantizers::Insert(const QuantizerSite& site) {
  const Node& producer = *site.value.node;
  if (site.layer != nullptr) {
    rewriter_.Begin("quantize_layer_weights", *site.layer);
    auto [entry, is_new] = quantized_weights_.try_emplace({&producer, site.value.port});
    if (is_new) entry->second = Quantized(site);
    rewriter_.SetInput(*site.layer, 1, entry->second);
    return;
  }
  if (ReachesQuantizer(site.value)) return;
  rewriter_.Begin("quantize_activation", producer);
  if (producer.requested() && !producer.fed()) {
    // Whoever fetches the name, such as a loss that is added later, gets the quantized value.
    const Node& heir =
        rewriter_.Add(absl::StrCat(producer.name(), "_Quantized"),
                      Typed(Op::kIdentity, DType::kFloat, {site.value}), producer.device());
    rewriter_.InsertAfterAndTakeName(producer, heir, absl::StrCat(producer.name(), "_Unquantized"));
    rewriter_.SetInput(heir, 0, Quantized(site));
    return;
  }
  const std::vector<Link> readers(producer.uses().begin(), producer.uses().end());
  const Value quantized = Quantized(site);
  for (const Link& reader : readers) rewriter_.SetInput(*reader.node, reader.slot, quantized);
}

Value Quantizers::Quantized(const QuantizerSite& site) {
  const std::string scope = FreeScope(site.scope);
  const NodeMaker make(rewriter_, scope, site.value.node->device(), DType::kFloat);
  const Value min = Bound(site, scope, {"min", Op::kMin, Op::kMax, Op::kMinimum, site.initial_min});
  const Value max = Bound(site, scope, {"max", Op::kMax, Op::kMin, Op::kMaximum, kInitialMax});
  const bool is_weights = site.layer != nullptr;
  Attrs attrs = {
      {"narrow_range", AttrValue::Bool(is_weights)},
      {"num_bits", AttrValue::Int(is_weights ? options_.weight_bits : options_.activation_bits)}};
  const Value quantized =
      make.Add("FakeQuantWithMinMaxVars",
               {Op::kFakeQuantWithMinMaxVars, {site.value, min, max}, std::move(attrs)})
          .output();
  if (!options_.start) return quantized;
  const Value started = options_.start->Reached(make, "activate_quant");
  return make.Apply(Op::kSelect, "delayed_quant", {started, quantized, site.value});
}

std::string Quantizers::FreeScope(const std::string& scope) {
  std::string free = scope;
  while (rewriter_.graph().Find(InScope(free, "min")) != nullptr) {
    free = absl::StrCat(scope, "_", ++last_suffix_[scope]);
  }
  return free;
}

Value Quantizers::Bound(const QuantizerSite& site, const std::string& scope, const End& end) {
  const NewVariable bound = AddVariable(InScope(scope, end.name), end.initial_value);
  if (!options_.is_training) return bound.read->output();
  const absl::string_view device = site.value.node->device();
  const NodeMaker make(rewriter_, absl::StrCat(scope, "/update_", end.name), device, DType::kFloat);
  const Value elements = make.Reshape("elements", site.value, {-1});
  const Value axes = make.Ints("axes", {0});
  const auto reduce = [&](Op op, absl::string_view name) {
    return make.Reduce(op, name, elements, axes, /*keep_dims=*/false);
  };
  const Value extreme = reduce(end.reduction, "extreme");
  // Integer kernels need zero to be in the range. A symmetric one holds it anyway.
  const Value required =
      site.layer != nullptr && options_.symmetric_weights
          ? make.Apply(Op::kNeg, "mirrored", {reduce(end.opposite_reduction, "opposite")})
          : make.Scalar("zero", 0);
  Value latest = make.Apply(end.choice, "latest", {extreme, required});
  if (site.layer == nullptr) latest = Averaged(latest, scope, end, make);
  const Node& write = make.Add("Assign", WriteOf(Op::kAssignVariableOp, *bound.handle, latest));
  return ValueAfter(write, make, "value", rewriter_);
}

// A moving average that starts at zero, divided by the weight that it has gathered:
//
//   biased -= (biased - latest) * (1 - decay); steps += 1; biased / (1 - decay ^ steps)
Value Quantizers::Averaged(Value latest, const std::string& scope, const End& end,
                           const NodeMaker& make) {
  // TensorFlow names these after the range's variable, and from inside its scope.
  const std::string stem = absl::StrCat(scope, "/", scope, "/", end.name);
  const NewVariable biased = AddVariable(InScope(stem, "biased"), 0);
  const NewVariable steps = AddVariable(InScope(stem, "local_step"), 0);
  const Value one = make.Scalar("one", 1);
  const Value rate = make.Scalar("rate", 1 - kRangeDecay);
  const Value gap = make.Apply(Op::kSub, "gap", {biased.read->output(), latest});
  const Value decrement = make.Apply(Op::kMul, "decrement", {gap, rate});
  const Node& move =
      make.Add("AssignSub", WriteOf(Op::kAssignSubVariableOp, *biased.handle, decrement));
  const Node& count = make.Add("AssignAdd", WriteOf(Op::kAssignAddVariableOp, *steps.handle, one));
  const Value decay = make.Scalar("decay", kRangeDecay);
  const Value missing =
      make.Apply(Op::kPow, "missing", {decay, ValueAfter(count, make, "steps", rewriter_)});
  const Value gathered = make.Apply(Op::kSub, "gathered", {one, missing});
  return make.Apply(Op::kRealDiv, "average",
                    {ValueAfter(move, make, "biased", rewriter_), gathered});
}

NewVariable Quantizers::AddVariable(const std::string& name, double initial_value) {
  return variables_.emplace_back(
      AddScalarVariable(rewriter_, name, initial_value, variable_device_));
}

}  // namespace graphfold
