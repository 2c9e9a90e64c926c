#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "passes/base/resources.h"
#include "passes/ir/node.h"

namespace graphfold {

// All that is known of a tensor without its values.
struct TensorFacts {
  static TensorFacts Of(const StoredTensor& tensor) {
    return {tensor.dtype(), tensor.shape(), tensor.stored_bytes(), tensor.lineage()};
  }

  DType dtype = DType::kInvalid;
  Shape shape;
  size_t stored_bytes = 0;
  Lineage lineage;
};

// One output of an expression. Equal numbers stand for equal values.
struct ValueNumber {
  static constexpr int kNone = -1;

  int expression = kNone;
  int port = 0;

  bool operator==(const ValueNumber&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const ValueNumber& number) {
    return Hash::combine(std::move(hash), number.expression, number.port);
  }
};

// Constant expressions, numbered so that equal ones are one. Only the latest few MiB of results
// are kept, and an older one is computed again if it is asked for, so no answer depends on how
// much memory there is. The expressions do not change when the graph does.
class Expressions {
 public:
  explicit Expressions(const Resources& resources) : resources_(resources) {}

  // These two compute nothing.
  ValueNumber Literal(const StoredTensor& tensor);
  // The op of `node` on `operands`. It has no value if it takes or gives more than `most_bytes`.
  ValueNumber Apply(const Node& node, absl::Span<const ValueNumber> operands, size_t most_bytes);

  // Null or nothing if Evaluate() fails on the way. The facts outlast the values.
  const TensorFacts* FactsOf(ValueNumber number);
  std::optional<StoredTensor> ValueOf(ValueNumber number);

 private:
  using Values = std::shared_ptr<const std::vector<StoredTensor>>;

  struct Expression {
    // Nothing for a literal.
    std::optional<Node> operation;
    std::vector<ValueNumber> operands;
    size_t most_bytes = 0;
    // Nothing before the first evaluation, and empty if that failed.
    std::optional<std::vector<TensorFacts>> facts;
    // Null while they are not in memory.
    Values values;
  };

  ValueNumber Intern(std::string key, Expression expression);
  Values Materialize(int root);
  std::vector<StoredTensor> Compute(const Expression& expression,
                                    const absl::flat_hash_map<int, Values>& live) const;
  void Retain(int index, const Values& values);

  const Resources& resources_;
  // Each comes after its operands.
  std::deque<Expression> expressions_;
  absl::flat_hash_map<std::string, int> index_of_;
  // The results that are in memory, oldest first.
  std::deque<int> retained_;
  size_t retained_bytes_ = 0;
};

}  // namespace graphfold
