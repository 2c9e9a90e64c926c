// An int8 op reads rounded values and rounds its result, but only once the bias and the Relu that
// are fused into it have been applied. Ops that only move elements keep the range that they get.
//
//   x -> Pad -> Conv2D -> BiasAdd -> Relu -> AvgPool -> Erf -> MatMul
//     ^         ^ weights                 ^          ^      ^  ^ weights, and its result
//     input                               own range  same   what a float op gives
//
// A backward walk finds the values that int8 ops read. A forward walk then adds a site for each
// result, and for each value that is read but has no range yet. A site is named after the node that
// gives its value, so the training and the inference form of a model agree on the names.

#include "passes/transforms/training/tflite_sites.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "passes/analysis/patterns.h"
#include "passes/transforms/training/deployed_graph.h"
#include "passes/transforms/training/fold_builder.h"
#include "passes/transforms/training/node_maker.h"
#include "passes/transforms/training/tflite_kernels.h"

namespace graphfold {
namespace {

using Range = QuantizerSite::Range;

bool HasFloatOutput(const Node& node) { return IsFloating(node.output_type()); }

// The converter drops these, so they do not come between an op and what is fused into it.
bool IsTransparent(const Node& node) {
  return HasTrait(node, kPassesInput) || IsFoldCorrection(node) ||
         (node.op() == Op::kCast && HasFloatOutput(node));
}

// A quantizer for another type than float lies between two Casts.
bool IsRoundedNext(Value value) {
  return ReachesQuantizer(value) || std::ranges::any_of(ReadersOf(value), [](const Node* reader) {
           return reader->op() == Op::kCast && ReachesQuantizer(reader->output());
         });
}

class Planner {
 public:
  Planner(bool is_training, int64_t bits, const SkipList& skipped, PassContext& context)
      : is_training_(is_training),
        bits_(bits),
        skipped_(skipped),
        shapes_(context.shapes()),
        flow_(context.graph()),
        deployed_(context),
        gelus_(deployed_),
        near_poles_(NodesNearPoles(deployed_, shapes_)),
        masked_(NodesWithMaskedScores(context.graph(), context.constants())),
        kernels_(context.graph().id_limit(), Int8Kernel::kNone) {}

  Int8Plan Plan() && {
    const NodeList& nodes = deployed_.nodes();
    for (const Node* node : nodes) kernels_[node->id()] = Classify(*node);
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) MarkWantedInputs(**node);
    for (const Node* node : nodes) Visit(*node);
    return std::move(plan_);
  }

 private:
  Int8Kernel KernelOf(const Node& node) const { return kernels_[node.id()]; }

  std::vector<int> FloatSlots(const Node& node) const {
    std::vector<int> slots = deployed_.DataSlots(node);
    std::erase_if(slots, [&](int slot) { return !IsFloating(node.input(slot).dtype()); });
    return slots;
  }

  // Dropout scales its input before it draws.
  bool IsPartOfNoise(const Node& node) const {
    if (deployed_.AddsNoise(node)) return true;
    if (node.op() != Op::kMul && !HasTrait(node, kDivides)) return false;
    const Node* reader = deployed_.OnlyReaderOf(node.output());
    return is_training_ && reader != nullptr && deployed_.AddsNoise(*reader) &&
           deployed_.DataSlots(node).size() == 1 && ScopeOf(node.name()) == ScopeOf(reader->name());
  }

  Int8Kernel LeaveInFloat(const Node& node, const char* reason) {
    plan_.float_nodes.push_back({&node, reason});
    return Int8Kernel::kNone;
  }

  Int8Kernel Classify(const Node& node) {
    const bool reads_floats = !FloatSlots(node).empty();
    if (deployed_.DataSlots(node).empty() || HasTrait(node, kQuantizes | kControlFlow) ||
        (!reads_floats && !HasFloatOutput(node) && !HasTrait(node, kCallsFunctions))) {
      return Int8Kernel::kNone;
    }
    if (IsDelay(node) || IsFoldCorrection(node)) return Int8Kernel::kMoves;
    if (IsPartOfNoise(node)) {
      if (!is_training_) LeaveInFloat(node, "It works with random numbers.");
      return Int8Kernel::kMoves;
    }
    const bool is_in_gelu = gelus_.interior.contains(&node);
    Int8Kernel kernel =
        is_in_gelu || gelus_.results.contains(&node) ? Int8Kernel::kRescales : Int8KernelOf(node);
    // What an embedding gathers has no range yet.
    if (kernel == Int8Kernel::kMoves && !reads_floats) kernel = Int8Kernel::kRescales;
    const bool is_in_flow = flow_.OpenerOf(node) != nullptr;
    if (kernel == Int8Kernel::kMoves) return is_in_flow ? Int8Kernel::kNone : kernel;
    if (skipped_.Contains(node)) return LeaveInFloat(node, "It is skipped on request.");
    if (is_in_flow) return LeaveInFloat(node, "It is in a branch or a loop.");
    if (HasTrait(node, kCallsFunctions)) {
      return LeaveInFloat(node, "It is a branch, a loop, or a call that cannot be inlined.");
    }
    if (kernel == Int8Kernel::kNone) return LeaveInFloat(node, "TFLite has no int8 kernel for it.");
    if (near_poles_.contains(&node)) {
      return LeaveInFloat(node, "A root, a logarithm or a divisor needs its small values exact.");
    }
    if (masked_.contains(&node))
      return LeaveInFloat(node, "No range holds both a mask and the scores.");
    if (is_in_gelu) fused_.insert(&node);
    return kernel;
  }

  // For a node that moves elements, the outputs that hold those of input `slot`.
  static std::vector<Value> OutputsFrom(const Node& node, int slot) {
    if (node.op() == Op::kIdentityN) return {node.output(slot)};
    std::vector<Value> outputs = {node.output()};
    for (const Link& use : node.uses()) outputs.push_back(use.node->input(use.slot));
    return outputs;
  }

  bool WantsInt8(const Node& node, int slot) const {
    if (KernelOf(node) != Int8Kernel::kMoves) return KernelOf(node) != Int8Kernel::kNone;
    return std::ranges::any_of(OutputsFrom(node, slot),
                               [this](Value output) { return wanted_.contains(output); });
  }

  void MarkWantedInputs(const Node& node) {
    for (const int slot : FloatSlots(node)) {
      if (WantsInt8(node, slot)) wanted_.insert(node.input(slot));
    }
  }

  void Visit(const Node& node) {
    if (HasTrait(node, kQuantizes)) ranges_[node.output()] = std::nullopt;
    for (const int slot : FloatSlots(node)) {
      if (WantsInt8(node, slot)) RequireRange(node.input(slot));
    }
    const Int8Kernel kernel = KernelOf(node);
    if (kernel == Int8Kernel::kNone) return;
    if (kernel == Int8Kernel::kMoves) return HandRangeOn(node);
    // Its value is inside a kernel, or has the site that the kernel's first node added.
    if (fused_.contains(&node)) {
      ranges_.try_emplace(node.output());
      return;
    }
    AddParameterSites(node);
    if (HasFloatOutput(node)) AddResultSite(node);
  }

  void HandRangeOn(const Node& node) {
    for (const int slot : FloatSlots(node)) {
      const auto entry = ranges_.find(node.input(slot));
      if (entry == ranges_.end()) continue;
      // Noise takes values out of their range.
      const std::optional<Value> source = deployed_.AddsNoise(node) ? std::nullopt : entry->second;
      for (const Value output : OutputsFrom(node, slot)) ranges_[output] = source;
    }
  }

  static QuantizerSite ActivationSite(Value value) {
    const std::string name = value.port == 0 ? "act_quant" : absl::StrCat("act_quant_", value.port);
    return {.scope = InScope(value.node->name(), name), .value = value};
  }

  void Add(QuantizerSite site, const Node* needed_by) {
    if (!site.reader) ranges_[site.value] = site.value;
    plan_.sites.push_back(std::move(site));
    plan_.needed_by.push_back(needed_by);
  }

  // An input may also hold indices, which only its int8 readers can bear to have rounded.
  void RequireRange(Value value) {
    if (ranges_.contains(value) || flow_.OpenerOf(*value.node) != nullptr) return;
    QuantizerSite site = ActivationSite(value);
    for (const Link& use : deployed_.UsesOf(value)) {
      if (!WantsInt8(*use.node, use.slot)) site.float_readers.push_back(use.node);
    }
    Add(std::move(site), nullptr);
  }

  bool IsParameter(Value value) const {
    return IsFloating(value.dtype()) && !deployed_.IsActivation(value);
  }

  // A single number is a level of its own range, and so needs no rounding.
  void AddParameterSites(const Node& node) {
    const bool is_layer = RecordOf(node.op()).layer.kind != LayerForm::Kind::kNone;
    if (!is_layer && KernelOf(node) != Int8Kernel::kArithmetic) return;
    for (int slot = 0; slot < node.input_count(); ++slot) {
      const Value value = node.input(slot);
      if (!IsParameter(value) || IsQuantized(Behind(value, {Op::kCast}))) continue;
      const PartialShape shape = shapes_.Of(value);
      if (!is_layer && shape && ElementCount(*shape) == 1) continue;
      Add({.scope = InScope(node.name(), is_layer ? "weights_quant" : "operand_quant"),
           .value = value,
           .range = Range::kExtremes,
           .reader = Link{&node, slot},
           .is_weights = is_layer},
          is_layer ? &node : nullptr);
    }
  }

  void AddResultSite(const Node& node) {
    ranges_[node.output()] = std::nullopt;
    QuantizerSite site = ActivationSite(Fuse(node).output());
    if (IsRoundedNext(site.value)) return;
    if (KernelOf(node) == Int8Kernel::kInterpolates) {
      const std::optional<Value> source = ranges_[node.input(0)];
      if (!source) return;
      site.range = Range::kShared;
      site.range_source = *source;
    } else if (KernelOf(node) == Int8Kernel::kFixedRange) {
      // A loss needs the small probabilities that rounding would make 0.
      if (is_training_ && !wanted_.contains(site.value)) return;
      site.range = Range::kFixed;
      std::tie(site.min, site.max) = FixedRangeOf(node, bits_);
    }
    const Node* needed_by = site.range == Range::kAveraged ? &node : nullptr;
    Add(std::move(site), needed_by);
  }

  // Marks the bias and the Relu that the kernel of `node` takes in, and returns its last node.
  const Node& Fuse(const Node& node) {
    const bool is_layer = KernelOf(node) == Int8Kernel::kLayer && TakesBias(node);
    if (!is_layer && KernelOf(node) != Int8Kernel::kArithmetic) return node;
    const Node* last = &node;
    const Node* next = NextOp(*last, is_layer);
    if (is_layer && next != nullptr && IsBias(*next, node)) {
      last = next;
      fused_.insert(last);
      next = NextOp(*last, is_layer);
    }
    // The converter leaves the Relu outside a transposed convolution whose bias is zero.
    if (node.op() == Op::kConv2DBackpropInput) return *last;
    if (next != nullptr && IsOneOf(*next, {Op::kRelu, Op::kRelu6})) {
      last = next;
      fused_.insert(last);
    }
    return *last;
  }

  // The int8 op that alone reads `node`, or null. The converter moves the Squeeze of a
  // one-dimensional convolution out of the way.
  const Node* NextOp(const Node& node, bool is_layer) const {
    const Node* next = deployed_.OnlyReaderOf(node.output());
    while (next != nullptr && (IsTransparent(*next) || (is_layer && next->op() == Op::kSqueeze))) {
      next = deployed_.OnlyReaderOf(next->output());
    }
    return next != nullptr && KernelOf(*next) > Int8Kernel::kMoves ? next : nullptr;
  }

  // A product of two activations or of batches does not become a fully connected layer.
  bool TakesBias(const Node& layer) const {
    const LayerForm& form = RecordOf(layer.op()).layer;
    return IsParameter(layer.input(1)) &&
           (form.kind != LayerForm::Kind::kMatrix || shapes_.RankOf(layer.input(1)) == 2);
  }

  bool IsBias(const Node& sum, const Node& layer) const {
    if (sum.op() == Op::kBiasAdd) return IsParameter(sum.input(1));
    if (!IsSum(sum)) return false;
    const bool is_convolution = IsOneOf(layer, {Op::kConv2D, Op::kDepthwiseConv2dNative});
    return std::ranges::any_of(sum.inputs(), [&](const Input& input) {
      const PartialShape shape = shapes_.Of(input);
      if (!IsParameter(input) || !shape) return false;
      return shape->size() == 1 ||
             (is_convolution && shape->size() == 4 && ElementCount(*shape) == shape->back());
    });
  }

  const bool is_training_;
  const int64_t bits_;
  const SkipList& skipped_;
  Shapes& shapes_;
  const ControlFlow flow_;
  const DeployedGraph deployed_;
  const FusedGelus gelus_;
  const absl::flat_hash_set<const Node*> near_poles_;
  const absl::flat_hash_set<const Node*> masked_;
  // By id.
  std::vector<Int8Kernel> kernels_;
  // The values that an int8 op reads, directly or moved.
  absl::flat_hash_set<Value> wanted_;
  // The nodes that are a part of another's kernel.
  absl::flat_hash_set<const Node*> fused_;
  // The values that need no further site, each with that of the site whose range it has, if any.
  absl::flat_hash_map<Value, std::optional<Value>> ranges_;
  Int8Plan plan_;
};

}  // namespace

Int8Plan PlanInt8(bool is_training, int64_t activation_bits, const SkipList& skipped,
                  PassContext& context) {
  return Planner(is_training, activation_bits, skipped, context).Plan();
}

}  // namespace graphfold
