#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "passes/analysis/expressions.h"
#include "passes/analysis/node_cache.h"
#include "passes/base/resources.h"
#include "passes/ir/graph.h"
#include "passes/ops/op_record.h"

namespace graphfold {

// A constant of this size is always worth storing.
inline constexpr size_t kSmallConstantBytes = 4096;

// What is known of a value that is the same in every run.
struct ConstantFacts : TensorFacts {
  // The nodes that its computation waits for. They fix its branch and loop
  // frame, so whatever replaces it must wait for them too.
  NodeList anchors;
  // What the Consts that it is computed from store.
  size_t source_bytes = 0;
};

struct ConstantValue {
  StoredTensor stored;
  // As in ConstantFacts.
  NodeList anchors;
};

// Computes, on demand, the values that follow from Consts alone. Where the budget does not
// suffice the answer is "nothing", and the request must then fail; see MemoryBudget.
class Constants {
 public:
  explicit Constants(const Resources& resources) : resources_(resources), expressions_(resources) {}

  // Must hear of every edit that is made while this object is in use.
  EditListener& listener() { return entries_; }

  // Nothing if the value varies, needs an op that Evaluate() lacks, or is far
  // larger than its sources. A Const's value is not loaded.
  std::optional<ConstantValue> Find(Value value);
  // These never compute a value a second time, and so suit a search.
  std::optional<ConstantFacts> Describe(Value value);
  bool IsConstant(Value value);
  // For a constant. Values that are computed alike from the same Consts have the same number.
  ValueNumber NumberOf(Value value);

  // As Find(), as an array; nothing also for strings.
  std::optional<Tensor> TensorOf(Value value);
  // The elements of a short integer tensor, such as axes or a shape.
  std::optional<std::vector<int64_t>> IntsOf(Value value);
  std::optional<Tensor> Load(const ConstantValue& constant) const;

 private:
  struct Entry {
    // Of output 0; none if the node is sure not to be constant.
    ValueNumber number;
    NodeList anchors;
    // The id and the stored bytes of each Const behind it, sorted.
    std::vector<std::pair<int, size_t>> sources;
  };

  // Valid until the next call.
  const Entry& Resolve(const Node& node);
  // For a node whose inputs may all be constant, and have entries.
  Entry Combine(const Node& node);

  const Resources& resources_;
  Expressions expressions_;
  NodeCache<Entry> entries_;
};

// What `node` waits for, but for free constants.
NodeList AnchorsOf(const Node& node);
// Adds to `anchors` those of `more` that it lacks.
void MergeAnchors(NodeList& anchors, const NodeList& more);

// The Const behind `value` and any Identity nodes, none of them fed; or null.
const Node* ConstBehindIdentities(Value value);

}  // namespace graphfold
