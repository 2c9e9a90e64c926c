#include "passes/analysis/constants.h"

#include <algorithm>
#include <cmath>

#include "passes/analysis/evaluate.h"
#include "passes/analysis/shape_rules.h"

namespace graphfold {
namespace {

// A value may be this large, or this many times the Consts behind it, as when
// bytes are cast to doubles.
constexpr size_t kAlwaysAffordableBytes = size_t{1} << 20;
constexpr size_t kLargestGrowth = 8;
// These keep the bookkeeping of a deep expression linear.
constexpr size_t kMostSources = 64;
constexpr size_t kMostAnchors = 256;

bool Forwards(Op op) {
  return op == Op::kIdentity || op == Op::kSnapshot || op == Op::kStopGradient ||
         op == Op::kPreventGradient;
}

bool MayBeConstant(const Node& node) {
  return !node.fed() && (node.op() == Op::kConst || Forwards(node.op()) || CanEvaluate(node.op()));
}

bool TakesRoot(const Node& node, absl::Span<const Tensor> inputs) {
  if (node.op() != Op::kPow) return node.op() == Op::kSqrt || node.op() == Op::kRsqrt;
  return inputs[1].size() > 0 && std::fabs(inputs[1].DoubleAt(0)) == 0.5;
}

size_t TotalBytes(const std::vector<std::pair<int, size_t>>& sources) {
  size_t total = 0;
  for (const auto& [id, bytes] : sources) total += bytes;
  return total;
}

}  // namespace

NodeList AnchorsOf(const Node& node) {
  NodeList anchors;
  for (const Link& control : node.controls()) {
    if (!IsFreeConstant(*control.node)) anchors.push_back(control.node);
  }
  return anchors;
}

void MergeAnchors(NodeList& anchors, const NodeList& more) {
  if (more.empty()) return;
  anchors.insert(anchors.end(), more.begin(), more.end());
  std::ranges::sort(anchors, {}, &Node::id);
  anchors.erase(std::unique(anchors.begin(), anchors.end()), anchors.end());
}

const Constants::Entry* Constants::Known(const Node& node) const {
  const auto entry = entries_.find(&node);
  const bool holds = entry != entries_.end() && entry->second.revision == node.revision() &&
                     std::ranges::none_of(entry->second.anchors, &Node::erased);
  return holds ? &entry->second : nullptr;
}

std::vector<StoredTensor> Constants::Evaluated(const Node& node,
                                               absl::Span<const StoredTensor> inputs,
                                               size_t source_bytes) const {
  const size_t most_bytes = std::max(kAlwaysAffordableBytes, kLargestGrowth * source_bytes);
  std::vector<Tensor> tensors;
  for (const StoredTensor& input : inputs) {
    if (input.dense_bytes() > most_bytes) return {};
    absl::StatusOr<Tensor> tensor = input.Load(resources_.budget);
    if (!tensor.ok()) return {};
    tensors.push_back(*std::move(tensor));
  }
  std::vector<StoredTensor> outputs;
  for (const Tensor& output : Evaluate(node, tensors, most_bytes, resources_)) {
    outputs.push_back(StoredTensor(output).WithRoot(
        TakesRoot(node, tensors) || std::ranges::any_of(inputs, &StoredTensor::has_root)));
  }
  return outputs;
}

Constants::Entry Constants::Compute(const Node& node) {
  Entry entry{.revision = node.revision(), .anchors = AnchorsOf(node)};
  if (node.op() == Op::kConst) {
    entry.outputs = {*node.value()};
    entry.sources = {{node.id(), node.value()->stored_bytes()}};
    return entry;
  }
  std::vector<StoredTensor> inputs;
  for (const Input& input : node.inputs()) {
    const Entry* source = Known(*input.node);
    if (source == nullptr || input.port >= std::ssize(source->outputs)) return {node.revision()};
    inputs.push_back(source->outputs[input.port]);
    MergeAnchors(entry.anchors, source->anchors);
    if (entry.anchors.size() > kMostAnchors) return {node.revision()};
    entry.sources.insert(entry.sources.end(), source->sources.begin(), source->sources.end());
  }
  std::ranges::sort(entry.sources);
  entry.sources.erase(std::unique(entry.sources.begin(), entry.sources.end()), entry.sources.end());
  entry.outputs =
      Forwards(node.op()) ? std::move(inputs) : Evaluated(node, inputs, TotalBytes(entry.sources));
  if (entry.sources.size() > kMostSources) {  // The last stands for the rest.
    const size_t total = TotalBytes(entry.sources);
    entry.sources.resize(kMostSources);
    entry.sources.back().second += total - TotalBytes(entry.sources);
  }
  return entry;
}

const Constants::Entry* Constants::Resolve(Value value) {
  if (!MayBeConstant(*value.node)) return nullptr;
  // Each node waits here, with the next input to look at, until one of its inputs
  // varies or all are known.
  std::vector<std::pair<const Node*, int>> path;
  if (Known(*value.node) == nullptr) path.emplace_back(value.node, 0);
  while (!path.empty()) {
    const auto [node, slot] = path.back();
    if (slot < node->input_count() && MayBeConstant(*node->input(slot).node)) {
      const Entry* input = Known(*node->input(slot).node);
      if (input == nullptr) {
        path.emplace_back(node->input(slot).node, 0);
        continue;
      }
      if (!input->outputs.empty()) {
        ++path.back().second;
        continue;
      }
    }
    Entry entry = slot < node->input_count() ? Entry{node->revision()} : Compute(*node);
    entries_.insert_or_assign(node, std::move(entry));
    path.pop_back();
  }
  const Entry* entry = Known(*value.node);
  return value.port < std::ssize(entry->outputs) ? entry : nullptr;
}

bool Constants::IsConstant(Value value) {
  return value.node->op() == Op::kConst ? !value.node->fed() : Resolve(value) != nullptr;
}

std::optional<ConstantValue> Constants::Find(Value value) {
  // By far the most common case needs no entry.
  if (const StoredTensor* stored = value.node->value(); stored != nullptr && !value.node->fed()) {
    return ConstantValue{*stored, AnchorsOf(*value.node), stored->stored_bytes()};
  }
  const Entry* entry = Resolve(value);
  if (entry == nullptr) return std::nullopt;
  return ConstantValue{entry->outputs[value.port], entry->anchors, TotalBytes(entry->sources)};
}

std::optional<Tensor> Constants::Load(const ConstantValue& constant) const {
  absl::StatusOr<Tensor> tensor = constant.stored.Load(resources_.budget);
  return tensor.ok() ? std::optional(*std::move(tensor)) : std::nullopt;
}

std::optional<Tensor> Constants::TensorOf(Value value) {
  const std::optional<ConstantValue> constant = Find(value);
  return constant ? Load(*constant) : std::nullopt;
}

std::optional<std::vector<int64_t>> Constants::IntsOf(Value value) {
  const std::optional<ConstantValue> constant = Find(value);
  if (!constant || ElementCount(constant->stored.shape()) > kLongestInts) return std::nullopt;
  const std::optional<Tensor> tensor = Load(*constant);
  return tensor ? tensor->Ints() : std::nullopt;
}

const Node* ConstBehindIdentities(Value value) {
  const Node* node = value.node;
  while (node->op() == Op::kIdentity && !node->fed()) node = node->input(0).node;
  return node->op() == Op::kConst && !node->fed() ? node : nullptr;
}

}  // namespace graphfold
