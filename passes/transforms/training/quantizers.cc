#include "passes/transforms/training/quantizers.h"

#include "absl/strings/str_cat.h"
#include "passes/analysis/patterns.h"

namespace graphfold {
namespace {

using Range = QuantizerSite::Range;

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
  if (site.reader) {
    const auto [reader, slot] = *site.reader;
    rewriter_.Begin(site.is_weights ? "quantize_layer_weights" : "quantize_operand", *reader);
    auto [entry, is_new] = quantized_parameters_.try_emplace({site.value, site.is_weights});
    if (is_new) entry->second = Quantized(site);
    rewriter_.SetInput(*reader, slot, entry->second);
    return;
  }
  if (ReachesQuantizer(site.value)) return;
  rewriter_.Begin("quantize_activation", producer);
  if (producer.requested() && !producer.fed() && producer.output_count() == 1) {
    // Whoever fetches the name, such as a loss that is added later, gets the quantized value.
    const Node& heir =
        rewriter_.Add(absl::StrCat(producer.name(), "_Quantized"),
                      Typed(Op::kIdentity, site.value.dtype(), {site.value}), producer.device());
    rewriter_.InsertAfterAndTakeName(producer, heir, absl::StrCat(producer.name(), "_Unquantized"));
    rewriter_.SetInput(heir, 0, Quantized(site));
    return;
  }
  std::vector<Link> readers(producer.uses().begin(), producer.uses().end());
  std::erase_if(readers, [&](const Link& use) {
    return use.node->input(use.slot) != site.value ||
           std::ranges::count(site.float_readers, use.node) > 0;
  });
  const Value quantized = Quantized(site);
  for (const Link& reader : readers) rewriter_.SetInput(*reader.node, reader.slot, quantized);
}

Value Quantizers::Quantized(const QuantizerSite& site) {
  const std::string scope = FreeScope(site.scope);
  const NodeMaker make(rewriter_, scope, site.value.node->device(), DType::kFloat);
  // The op takes no other type.
  const Value input = make.Cast("float", site.value, site.value.dtype(), DType::kFloat);
  std::pair<Value, Value> range;
  if (site.range == Range::kShared && ranges_.contains(site.range_source)) {
    range = ranges_.at(site.range_source);
  } else {
    range.first = Bound(site, input, scope, {"min", Op::kMin, Op::kMax, Op::kMinimum, site.min});
    range.second = Bound(site, input, scope, {"max", Op::kMax, Op::kMin, Op::kMaximum, site.max});
  }
  ranges_[site.value] = range;
  Attrs attrs = {{"narrow_range", AttrValue::Bool(site.is_weights)},
                 {"num_bits", AttrValue::Int(site.is_weights ? options_.weight_bits
                                                             : options_.activation_bits)}};
  Value quantized =
      make.Add("FakeQuantWithMinMaxVars",
               {Op::kFakeQuantWithMinMaxVars, {input, range.first, range.second}, std::move(attrs)})
          .output();
  if (options_.start) {
    const Value started = options_.start->Reached(make, "activate_quant");
    quantized = make.Apply(Op::kSelect, "delayed_quant", {started, quantized, input});
  }
  return make.Cast("result", quantized, DType::kFloat, site.value.dtype());
}

std::string Quantizers::FreeScope(const std::string& scope) {
  std::string free = scope;
  while (rewriter_.graph().Find(InScope(free, "min")) != nullptr) {
    free = absl::StrCat(scope, "_", ++last_suffix_[scope]);
  }
  return free;
}

Value Quantizers::Extreme(const QuantizerSite& site, Value input, const End& end,
                          const NodeMaker& make) const {
  const Value elements = make.Reshape("elements", input, {-1});
  const Value axes = make.Ints("axes", {0});
  const auto reduce = [&](Op op, absl::string_view name) {
    return make.Reduce(op, name, elements, axes, /*keep_dims=*/false);
  };
  const Value extreme = reduce(end.reduction, "extreme");
  // Integer kernels need zero to be in the range. A symmetric one holds it anyway.
  const Value required =
      site.is_weights && options_.symmetric_weights
          ? make.Apply(Op::kNeg, "mirrored", {reduce(end.opposite_reduction, "opposite")})
          : make.Scalar("zero", 0);
  return make.Apply(end.choice, "latest", {extreme, required});
}

Value Quantizers::Bound(const QuantizerSite& site, Value input, const std::string& scope,
                        const End& end) {
  const absl::string_view device = site.value.node->device();
  const NodeMaker outer(rewriter_, scope, device, DType::kFloat);
  const NodeMaker make(rewriter_, absl::StrCat(scope, "/update_", end.name), device, DType::kFloat);
  if (site.range == Range::kFixed) return outer.Scalar(end.name, end.initial_value);
  if (site.range == Range::kExtremes) {
    return outer.Apply(Op::kStopGradient, end.name, {Extreme(site, input, end, make)});
  }
  const NewVariable bound = AddVariable(InScope(scope, end.name), end.initial_value);
  if (!options_.is_training) return bound.read->output();
  Value latest = Extreme(site, input, end, make);
  if (site.range != Range::kStoredExtremes) latest = Averaged(latest, scope, end, make);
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
  const Value rate = make.Scalar("rate", 1 - options_.range_decay);
  const Value gap = make.Apply(Op::kSub, "gap", {biased.read->output(), latest});
  const Value decrement = make.Apply(Op::kMul, "decrement", {gap, rate});
  const Node& move =
      make.Add("AssignSub", WriteOf(Op::kAssignSubVariableOp, *biased.handle, decrement));
  const Node& count = make.Add("AssignAdd", WriteOf(Op::kAssignAddVariableOp, *steps.handle, one));
  const Value decay = make.Scalar("decay", options_.range_decay);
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
