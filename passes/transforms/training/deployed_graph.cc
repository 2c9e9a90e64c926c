#include "passes/transforms/training/deployed_graph.h"

#include <algorithm>
#include <string>

#include "absl/strings/match.h"
#include "passes/analysis/patterns.h"
#include "passes/ir/tensor_name.h"
#include "passes/transforms/training/quantizer_site.h"

namespace graphfold {
namespace {

// TensorFlow has dozens, and all say so in their names.
bool DrawsRandomNumbers(const Node& node) {
  return absl::StrContains(node.op_name(), "Random") || absl::StartsWith(node.op_name(), "Rng") ||
         absl::StrContains(node.op_name(), "TruncatedNormal");
}

// A placeholder or an iterator. A scalar is a setting, such as the step or the rate of a dropout.
bool GivesSamples(const Node& node, Shapes& shapes) {
  if (node.fed() || HasTrait(node, kTakesFeed)) {
    return node.output_type() != DType::kResource && shapes.RankOf(node.output()) != 0;
  }
  return node.has_side_effects() && node.output_type() != DType::kResource &&
         !HasTrait(node, kOnlyReadsState | kCallsFunctions) && !DrawsRandomNumbers(node);
}

// The mean or the variance of tf.nn.moments, over axes that include the batch's.
bool IsBatchStatistic(const Node& node, Constants& constants) {
  if (node.op() != Op::kMean) return false;
  const auto axes = constants.IntsOf(node.input(1));
  if (!axes || std::ranges::count(*axes, 0) == 0) return false;
  return IsOneOf(*node.input(0).node, {Op::kSquaredDifference, Op::kSquare}) ||
         std::ranges::count(NodesOf(node.uses()), Op::kStopGradient, &Node::op) > 0;
}

}  // namespace

DeployedGraph::DeployedGraph(PassContext& context)
    : activations_(context.graph().id_limit()),
      noise_(activations_.size()),
      deployed_(activations_.size()) {
  const auto is_activation = [this](const Input& input) { return IsActivation(input); };
  for (const Node* node : context.graph().ProducersFirst()) {
    if (HasTrait(*node, kMeasuresShape | kUpdatesVariable)) continue;
    if (IsBatchStatistic(*node, context.constants())) continue;
    activations_[node->id()] =
        GivesSamples(*node, context.shapes()) || std::ranges::any_of(node->inputs(), is_activation);
    noise_[node->id()] =
        !activations_[node->id()] && (DrawsRandomNumbers(*node) || AddsNoise(*node));
  }

  std::vector<Value> worklist;
  for (const std::string& name : context.model().outputs) {
    const absl::StatusOr<Value> output = FindValue(context.graph(), name, "output");
    if (output.ok() && IsActivation(*output)) worklist.push_back(*output);
  }
  outputs_.insert(worklist.begin(), worklist.end());
  while (!worklist.empty()) {
    const Value value = worklist.back();
    worklist.pop_back();
    const bool is_new = deployed_values_.insert(value).second;
    if (!is_new) continue;
    const Node& node = *value.node;
    if (node.op() == Op::kIdentityN && value.port < node.input_count()) {
      if (IsDataEdge(node, value.port)) worklist.push_back(node.input(value.port));
    } else if (!deployed_[node.id()]) {
      for (const int slot : DataSlots(node)) worklist.push_back(node.input(slot));
    }
    deployed_[node.id()] = true;
  }
  nodes_ = context.graph().ProducersFirst();
  std::erase_if(nodes_, [this](const Node* node) { return !deployed_[node->id()]; });
}

bool DeployedGraph::AddsNoise(const Node& node) const {
  const auto is_noise = [this](const Input& input) -> bool { return noise_[input.node->id()]; };
  return std::ranges::any_of(node.inputs(), is_noise);
}

bool DeployedGraph::IsDataEdge(const Node& node, int slot) const {
  if (node.fed() || !IsActivation(node.input(slot))) return false;
  if (node.op() == Op::kIdentityN) return deployed_values_.contains(node.output(slot));
  if (IsDelay(node)) return slot == 1;
  return slot == 0 || !HasTrait(node, kQuantizes);
}

std::vector<int> DeployedGraph::DataSlots(const Node& node) const {
  std::vector<int> slots;
  for (int slot = 0; slot < node.input_count(); ++slot) {
    if (IsDataEdge(node, slot)) slots.push_back(slot);
  }
  return slots;
}

std::vector<Link> DeployedGraph::UsesOf(Value value) const {
  std::vector<Link> uses;
  for (const Link& use : value.node->uses()) {
    if (deployed_[use.node->id()] && use.node->input(use.slot) == value &&
        IsDataEdge(*use.node, use.slot)) {
      uses.push_back(use);
    }
  }
  return uses;
}

const Node* DeployedGraph::OnlyReaderOf(Value value) const {
  const std::vector<Link> uses = UsesOf(value);
  return uses.size() == 1 && !IsOutput(value) ? uses.front().node : nullptr;
}

}  // namespace graphfold
