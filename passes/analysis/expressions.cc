#include "passes/analysis/expressions.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/strings/str_cat.h"
#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

// The latest result is kept whatever its size.
constexpr size_t kRetainedBytes = size_t{4} << 20;
// Exporters write axes, sizes and scalars anew for each use, so those are compared by content.
constexpr size_t kLongestComparedLiteral = 128;

size_t BytesOf(const std::vector<StoredTensor>& values) {
  size_t bytes = 0;
  for (const StoredTensor& value : values) bytes += value.stored_bytes();
  return bytes;
}

bool TakesRoot(const Node& node, absl::Span<const Tensor> inputs) {
  if (node.op() != Op::kPow) return node.op() == Op::kSqrt || node.op() == Op::kRsqrt;
  return inputs[1].size() > 0 && std::fabs(inputs[1].DoubleAt(0)) == 0.5;
}

Lineage LineageOf(const Node& node, absl::Span<const StoredTensor> operands,
                  absl::Span<const Tensor> inputs) {
  const auto weight = [](const StoredTensor& operand) {
    return std::tuple(operand.lineage().has_root, IsFloating(operand.dtype()),
                      operand.shape().size());
  };
  const StoredTensor& chief = *std::ranges::max_element(operands, {}, weight);
  // The root of one number, such as attention divides by, is no batch norm's.
  const bool is_root = TakesRoot(node, inputs) && inputs[0].rank() > 0;
  return {chief.lineage().source,
          is_root || (chief.lineage().has_root && HasTrait(node, kKeepsRoot))};
}

}  // namespace

ValueNumber Expressions::Intern(std::string key, Expression expression) {
  const int next = static_cast<int>(expressions_.size());
  const int index = key.empty() ? next : index_of_.try_emplace(std::move(key), next).first->second;
  if (index == next) expressions_.push_back(std::move(expression));
  return {index};
}

ValueNumber Expressions::Literal(const StoredTensor& tensor) {
  std::string key;
  const bool is_parameter = !IsFloating(tensor.dtype()) || tensor.shape().empty();
  if (is_parameter && tensor.WireSize() <= kLongestComparedLiteral) {
    Rope wire;
    tensor.AppendWire(wire);
    key = absl::StrCat(":", wire.Flatten());
  }
  return Intern(std::move(key),
                {.facts = std::vector{TensorFacts::Of(tensor)},
                 .values = std::make_shared<const std::vector<StoredTensor>>(1, tensor)});
}

ValueNumber Expressions::Apply(const Node& node, absl::Span<const ValueNumber> operands,
                               size_t most_bytes) {
  std::string key(node.op_name());
  for (const ValueNumber operand : operands) {
    absl::StrAppend(&key, " ", operand.expression, ".", operand.port);
  }
  for (const AttrDef& attr : node.def().attrs) {
    const AttrValue* value = node.attr(attr.name);
    const std::string wire = value == nullptr ? "" : value->Wire();
    absl::StrAppend(&key, ",", wire.size(), ":", wire);
  }
  return Intern(std::move(key), {.operation = node.DetachedCopy(),
                                 .operands = {operands.begin(), operands.end()},
                                 .most_bytes = most_bytes});
}

const TensorFacts* Expressions::FactsOf(ValueNumber number) {
  if (number.expression == ValueNumber::kNone) return nullptr;
  const Expression& expression = expressions_[number.expression];
  if (!expression.facts) Materialize(number.expression);
  return number.port < std::ssize(*expression.facts) ? &(*expression.facts)[number.port] : nullptr;
}

std::optional<StoredTensor> Expressions::ValueOf(ValueNumber number) {
  if (FactsOf(number) == nullptr) return std::nullopt;
  const Values values = Materialize(number.expression);
  if (number.port >= std::ssize(*values)) return std::nullopt;
  return (*values)[number.port];
}

// Computes `root` and those of its operands that are not in memory. Each is computed once, and
// let go after its last reader.
Expressions::Values Expressions::Materialize(int root) {
  if (expressions_[root].values != nullptr) return expressions_[root].values;
  absl::btree_map<int, int> readers_left = {{root, 1}};
  absl::flat_hash_map<int, Values> live;
  std::vector<int> missing;
  for (std::vector<int> worklist = {root}; !worklist.empty();) {
    const int index = worklist.back();
    worklist.pop_back();
    if (expressions_[index].values != nullptr) {
      live[index] = expressions_[index].values;
      continue;
    }
    missing.push_back(index);
    for (const ValueNumber operand : expressions_[index].operands) {
      const int readers = ++readers_left[operand.expression];
      if (readers == 1) worklist.push_back(operand.expression);
    }
  }
  std::ranges::sort(missing);
  for (const int index : missing) {
    const Expression& expression = expressions_[index];
    const Values values =
        std::make_shared<const std::vector<StoredTensor>>(Compute(expression, live));
    live[index] = values;
    for (const ValueNumber operand : expression.operands) {
      const int readers = --readers_left[operand.expression];
      if (readers == 0) live.erase(operand.expression);
    }
    Retain(index, values);
  }
  return live[root];
}

std::vector<StoredTensor> Expressions::Compute(const Expression& expression,
                                               const absl::flat_hash_map<int, Values>& live) const {
  std::vector<StoredTensor> operands;
  std::vector<Tensor> inputs;
  for (const ValueNumber number : expression.operands) {
    const std::vector<StoredTensor>& values = *live.at(number.expression);
    if (number.port >= std::ssize(values)) return {};
    const StoredTensor& operand = values[number.port];
    if (operand.dense_bytes() > expression.most_bytes) return {};
    absl::StatusOr<Tensor> input = operand.Load(resources_.budget);
    if (!input.ok()) return {};
    operands.push_back(operand);
    inputs.push_back(*std::move(input));
  }
  const Node& node = *expression.operation;
  std::vector<StoredTensor> outputs;
  for (const Tensor& output : Evaluate(node, inputs, expression.most_bytes, resources_)) {
    outputs.push_back(StoredTensor(output).WithLineage(LineageOf(node, operands, inputs)));
  }
  return outputs;
}

void Expressions::Retain(int index, const Values& values) {
  Expression& expression = expressions_[index];
  expression.values = values;
  if (!expression.facts) {
    expression.facts.emplace();
    for (const StoredTensor& value : *values) expression.facts->push_back(TensorFacts::Of(value));
  }
  // A failure takes no room, and is never tried again.
  if (values->empty()) return;
  retained_.push_back(index);
  retained_bytes_ += BytesOf(*values);
  while (retained_bytes_ > kRetainedBytes && retained_.size() > 1) {
    Values& oldest = expressions_[retained_.front()].values;
    retained_bytes_ -= BytesOf(*oldest);
    oldest = nullptr;
    retained_.pop_front();
  }
}

}  // namespace graphfold
