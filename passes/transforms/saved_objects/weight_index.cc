#include "passes/transforms/saved_objects/weight_index.h"

#include <algorithm>
#include <string>

#include "absl/hash/hash.h"

namespace graphfold {
namespace {

constexpr size_t kSmallestWeights = 1024;

Rope ContentOf(const StoredTensor& tensor) {
  Rope content;
  tensor.AppendContent(content);
  return content;
}

size_t HashOfSamples(const StoredTensor& tensor) {
  constexpr size_t kSamples = 8;
  constexpr size_t kSampleBytes = 128;
  const Rope content = ContentOf(tensor);
  std::string samples;
  std::string scratch(std::min(kSampleBytes, content.size()), '\0');
  for (size_t i = 0; i < kSamples; ++i) {
    const size_t offset = (content.size() - scratch.size()) / (kSamples - 1) * i;
    samples += std::string(content.Read(offset, scratch.size(), scratch.data()));
  }
  return absl::HashOf(tensor.dtype(), tensor.shape(), samples);
}

// Copies of a layer get the same factors for the same bytes, which need not be read then.
bool AreMadeAlike(const StoredTensor& a, const StoredTensor& b) {
  if (a.is_loaded() != b.is_loaded()) return false;
  if (a.is_loaded())
    return a.Load(MemoryBudget())->bytes().data() == b.Load(MemoryBudget())->bytes().data();
  const auto [first, first_scaling] = a.Unscaled();
  const auto [second, second_scaling] = b.Unscaled();
  return first.bytes().data() == second.bytes().data() &&
         first_scaling.factors == second_scaling.factors &&
         first_scaling.inner == second_scaling.inner;
}

bool AreEqual(const StoredTensor& a, const StoredTensor& b) {
  constexpr size_t kPieceBytes = size_t{64} << 10;
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (AreMadeAlike(a, b)) return true;
  const Rope first = ContentOf(a);
  const Rope second = ContentOf(b);
  std::vector<char> scratch(2 * kPieceBytes);
  for (size_t offset = 0; offset < first.size(); offset += kPieceBytes) {
    const size_t size = std::min(kPieceBytes, first.size() - offset);
    if (first.Read(offset, size, scratch.data()) !=
        second.Read(offset, size, &scratch[kPieceBytes]))
      return false;
  }
  return true;
}

}  // namespace

bool HoldsWeights(const Node& node) {
  const StoredTensor* value = node.value();
  // TensorFlow's int8 convolution fails unless its filter is a Const.
  if (node.output_type() == DType::kQint8) return false;
  return value != nullptr && !node.fed() && value->is_array() &&
         value->stored_bytes() >= kSmallestWeights && value->dtype() != DType::kInt32 &&
         value->dtype() != DType::kInt64;
}

size_t WeightIndex::NumberOf(const StoredTensor& tensor) {
  std::vector<size_t>& numbers = numbers_by_hash_[HashOfSamples(tensor)];
  for (const size_t number : numbers) {
    if (AreEqual(tensors_[number], tensor)) return number;
  }
  numbers.push_back(tensors_.size());
  tensors_.push_back(tensor);
  return numbers.back();
}

}  // namespace graphfold
