#include "tests/support/naive_ops.h"

#include <algorithm>

#include "absl/strings/str_split.h"

namespace graphfold::test {

double OpCall::Number(const std::string& key, double absent) const {
  return numbers.contains(key) ? numbers.at(key).at(0) : absent;
}

int64_t OpCall::Int(const std::string& key, int64_t absent) const {
  return Ints(key, {absent}).at(0);
}

Dims OpCall::Ints(const std::string& key, const Dims& absent) const {
  return numbers.contains(key) ? Dims(numbers.at(key).begin(), numbers.at(key).end()) : absent;
}

std::string OpCall::Text(const std::string& key, const std::string& absent) const {
  return texts.contains(key) ? texts.at(key) : absent;
}

bool IsOneOf(absl::string_view word, absl::string_view words) {
  for (const absl::string_view candidate : absl::StrSplit(words, ' ')) {
    if (candidate == word) return true;
  }
  return false;
}

int64_t Axis(int64_t axis, int64_t rank) {
  Require(axis >= -rank && axis < rank, "an axis is out of range");
  return axis < 0 ? axis + rank : axis;
}

Dims BroadcastDims(Dims a, Dims b) {
  if (a.size() < b.size()) a.swap(b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (size_t i = 0; i < a.size(); ++i) {
    Require(a[i] == b[i] || a[i] == 1 || b[i] == 1, "the shapes do not broadcast");
    if (a[i] == 1) a[i] = b[i];
  }
  return a;
}

double BroadcastAt(const Array& array, const Dims& index) {
  Require(array.rank() <= std::ssize(index), "the shapes do not broadcast");
  Dims own(index.end() - array.rank(), index.end());
  for (size_t i = 0; i < own.size(); ++i) {
    if (array.dims[i] == 1) own[i] = 0;
  }
  return array.At(own);
}

}  // namespace graphfold::test
