#include "passes/analysis/constants.h"

#include <algorithm>

#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

// A value may be this large, or this many times the Consts behind it, as when
// bytes are cast to doubles.
constexpr size_t kAlwaysAffordableBytes = size_t{1} << 20;
constexpr size_t kLargestGrowth = 8;
// These keep the bookkeeping of a deep expression linear.
constexpr size_t kMostSources = 64;
constexpr size_t kMostAnchors = 256;

bool MayBeConstant(const Node& node) {
  return !node.opaque() && (node.op() == Op::kConst || HasTrait(node, kPassesInput) ||
                            RecordOf(node.op()).evaluate != nullptr);
}

// By far the most common constant is a Const, which needs no entry.
bool IsLiteral(const Node& node) { return node.op() == Op::kConst && !node.opaque(); }

StoredTensor LiteralOf(const Node& constant) {
  const StoredTensor& value = *constant.value();
  const bool has_root = FindAttr(constant.attrs(), kRootMark) != nullptr;
  return value.WithLineage({value.lineage().source, has_root});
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
  // Ids would differ once the graph has been written and read again.
  std::ranges::sort(anchors, {}, &Node::name);
  anchors.erase(std::unique(anchors.begin(), anchors.end()), anchors.end());
}

Constants::Entry Constants::Combine(const Node& node) {
  Entry entry{.anchors = AnchorsOf(node)};
  if (node.op() == Op::kConst) {
    entry.number = expressions_.Literal(LiteralOf(node));
    entry.sources = {{node.id(), node.value()->stored_bytes()}};
    return entry;
  }
  std::vector<ValueNumber> operands;
  for (const Input& input : node.inputs()) {
    const Entry& source = *entries_.Find(*input.node);
    operands.push_back({source.number.expression, source.number.port + input.port});
    MergeAnchors(entry.anchors, source.anchors);
    if (entry.anchors.size() > kMostAnchors) return {};
    entry.sources.insert(entry.sources.end(), source.sources.begin(), source.sources.end());
  }
  std::ranges::sort(entry.sources);
  entry.sources.erase(std::unique(entry.sources.begin(), entry.sources.end()), entry.sources.end());
  const size_t total = TotalBytes(entry.sources);
  const size_t most_bytes = std::max(kAlwaysAffordableBytes, kLargestGrowth * total);
  entry.number =
      HasTrait(node, kPassesInput) ? operands[0] : expressions_.Apply(node, operands, most_bytes);
  // The last source that is kept stands for the rest.
  if (entry.sources.size() > kMostSources) {
    entry.sources.resize(kMostSources);
    entry.sources.back().second += total - TotalBytes(entry.sources);
  }
  return entry;
}

const Constants::Entry& Constants::Resolve(const Node& root) {
  if (const Entry* known = entries_.Find(root)) return *known;
  // Each node waits here, with the next input to look at, until one of its inputs
  // varies or all are known.
  std::vector<std::pair<const Node*, int>> path = {{&root, 0}};
  while (!path.empty()) {
    const auto [node, slot] = path.back();
    bool varies = !MayBeConstant(*node);
    if (!varies && slot < node->input_count()) {
      const Entry* input = entries_.Find(*node->input(slot).node);
      if (input == nullptr) {
        path.emplace_back(node->input(slot).node, 0);
        continue;
      }
      varies = input->number.expression == ValueNumber::kNone;
      ++path.back().second;
      if (!varies) continue;
    }
    entries_.Put(*node, varies ? Entry() : Combine(*node));
    path.pop_back();
  }
  return *entries_.Find(root);
}

ValueNumber Constants::NumberOf(Value value) {
  if (!MayBeConstant(*value.node)) return {};
  const ValueNumber first = Resolve(*value.node).number;
  return {first.expression, first.port + value.port};
}

bool Constants::IsConstant(Value value) {
  return IsLiteral(*value.node) || expressions_.FactsOf(NumberOf(value)) != nullptr;
}

std::optional<ConstantFacts> Constants::Describe(Value value) {
  if (IsLiteral(*value.node)) {
    const TensorFacts facts = TensorFacts::Of(LiteralOf(*value.node));
    return ConstantFacts{facts, AnchorsOf(*value.node), facts.stored_bytes};
  }
  const TensorFacts* facts = expressions_.FactsOf(NumberOf(value));
  if (facts == nullptr) return std::nullopt;
  const Entry& entry = Resolve(*value.node);
  return ConstantFacts{*facts, entry.anchors, TotalBytes(entry.sources)};
}

std::optional<ConstantValue> Constants::Find(Value value) {
  if (IsLiteral(*value.node)) return ConstantValue{LiteralOf(*value.node), AnchorsOf(*value.node)};
  std::optional<StoredTensor> stored = expressions_.ValueOf(NumberOf(value));
  if (!stored) return std::nullopt;
  return ConstantValue{*std::move(stored), Resolve(*value.node).anchors};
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
  const std::optional<ConstantFacts> facts = Describe(value);
  if (!facts || ElementCount(facts->shape) > kLongestInts) return std::nullopt;
  const std::optional<Tensor> tensor = TensorOf(value);
  return tensor ? tensor->Ints() : std::nullopt;
}

const Node* ConstBehindIdentities(Value value) {
  const Node* node = value.node;
  while (node->op() == Op::kIdentity && !node->opaque()) node = node->input(0).node;
  return node->op() == Op::kConst && !node->opaque() ? node : nullptr;
}

}  // namespace graphfold
