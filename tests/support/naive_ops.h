#pragma once

// The interpreter's ops, written from their definitions with no regard for speed. They
// share no code with the product, and throw std::runtime_error where TensorFlow would fail.

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "tests/support/array.h"

namespace graphfold::test {

// One node's inputs and attributes.
struct OpCall {
  std::string op;
  std::vector<Array> inputs;
  // Numbers, bools, types and lists of them.
  std::map<std::string, std::vector<double>> numbers;
  std::map<std::string, std::string> texts;

  const Array& operator[](size_t input) const { return inputs.at(input); }
  double Number(const std::string& key, double absent) const;
  int64_t Int(const std::string& key, int64_t absent = 0) const;
  Dims Ints(const std::string& key, const Dims& absent = {}) const;
  std::string Text(const std::string& key, const std::string& absent = "") const;
  bool ChannelsFirst() const { return Text("data_format").starts_with("NC"); }
};

using Arrays = std::vector<Array>;
using OpTable = std::map<std::string, std::function<Arrays(const OpCall&)>>;

void AddMathOps(OpTable& table);
void AddShapeOps(OpTable& table);
void AddLayerOps(OpTable& table);

// Whether `word` is among `words`, which spaces separate.
bool IsOneOf(absl::string_view word, absl::string_view words);

// Ops whose result is bool.
inline constexpr absl::string_view kPredicateOps =
    "Less LessEqual Greater GreaterEqual Equal NotEqual LogicalAnd LogicalOr LogicalNot All Any";

// `axis`, counted from the end if it is negative.
int64_t Axis(int64_t axis, int64_t rank);
Dims BroadcastDims(Dims a, Dims b);
// The element that broadcasting puts at `index`.
double BroadcastAt(const Array& array, const Dims& index);

}  // namespace graphfold::test
