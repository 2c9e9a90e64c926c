#include "passes/pipeline/diff/attribute_change.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "graphfold/tf/graph.pb.h"
#include "passes/base/errors.h"

namespace graphfold {
namespace {

using v1::Comparison;

// A few bytes can stand for a tensor of any size; past this, only the bytes are compared.
constexpr size_t kMostTensorMemory = size_t{4} << 30;
constexpr size_t kLongestText = 120;
constexpr int64_t kMostElements = 8;

std::string TensorText(const StoredTensor& stored) {
  std::string text = NameOf(stored.dtype()) + ShapeText(stored.shape());
  if (ElementCount(stored.shape()) > kMostElements) return text;
  const absl::StatusOr<Tensor> tensor = stored.Load(MemoryBudget());
  if (!tensor.ok()) return text;
  if (const auto values = tensor->Doubles())
    return absl::StrCat(text, "{", absl::StrJoin(*values, ","), "}");
  if (const auto values = tensor->Ints())
    return absl::StrCat(text, "{", absl::StrJoin(*values, ","), "}");
  return text;
}

std::string WholeText(const AttrValue& value) {
  if (const auto number = value.AsInt()) return absl::StrCat(*number);
  if (const auto number = value.AsFloat()) return absl::StrFormat("%.8g", *number);
  if (const auto flag = value.AsBool()) return *flag ? "true" : "false";
  if (const auto dtype = value.AsType()) return NameOf(*dtype);
  if (const PartialShape* shape = value.AsShape()) return *shape ? ShapeText(**shape) : "?";
  if (const StoredTensor* tensor = value.AsTensor()) return TensorText(*tensor);
  if (!value.AsInts().empty()) return absl::StrCat("[", absl::StrJoin(value.AsInts(), ","), "]");
  tf::AttrValue proto;
  value.ToProto(&proto);
  // Protobuf's text is ASCII.
  return absl::StrCat("{", proto.ShortDebugString(), "}");
}

// A short description in UTF-8, never empty: `'SAME'`, `[1,2,2,1]`, `float[3,3,16]`.
std::string AttrText(const AttrValue& value) {
  if (const auto text = value.AsString()) return Quoted(*text);
  const std::string text = WholeText(value);
  return text.size() <= kLongestText ? text : text.substr(0, kLongestText) + "...";
}

std::optional<Comparison::WeightChange> WeightChangeBetween(const Tensor& before,
                                                            const Tensor& after) {
  const auto is_numeric = [](const Tensor& tensor) {
    return IsFloating(tensor.dtype()) || IsInteger(tensor.dtype());
  };
  if (!is_numeric(before) || !is_numeric(after) || before.shape() != after.shape())
    return std::nullopt;
  // A long double holds every int64 and every difference of doubles.
  const auto at = [](const Tensor& tensor, int64_t i) -> long double {
    if (IsFloating(tensor.dtype())) return tensor.DoubleAt(i);
    if (tensor.dtype() == DType::kUint64) return tensor.Get<uint64_t>(i);
    return tensor.IntAt(i);
  };
  uint64_t changed = 0;
  double largest_change = 0;
  double largest_value = 0;
  for (int64_t i = 0; i < before.size(); ++i) {
    const long double was = at(before, i);
    const long double now = at(after, i);
    if (std::isfinite(was))
      largest_value = std::max(largest_value, static_cast<double>(std::abs(was)));
    if (was == now || (std::isnan(was) && std::isnan(now))) continue;
    ++changed;
    const auto change = static_cast<double>(std::abs(now - was));
    largest_change = std::isnan(change) ? std::numeric_limits<double>::infinity()
                                        : std::max(largest_change, change);
  }
  Comparison::WeightChange change;
  change.set_elements(before.size());
  change.set_elements_changed(changed);
  change.set_largest_change(largest_change);
  change.set_largest_value(largest_value);
  return change;
}

}  // namespace

std::optional<Comparison::AttributeChange> ChangeBetween(const AttrValue* before,
                                                         const AttrValue* after,
                                                         const MemoryBudget& host_budget) {
  Comparison::AttributeChange change;
  if (before != nullptr && after != nullptr) {
    if (before->Wire() == after->Wire()) return std::nullopt;
    const MemoryBudget budget =
        host_budget.limit() < kMostTensorMemory ? host_budget : MemoryBudget(kMostTensorMemory);
    const auto load = [&](const AttrValue& value) -> absl::StatusOr<Tensor> {
      if (value.AsTensor() == nullptr) return InvalidArgument("no tensor");
      return value.AsTensor()->Load(budget);
    };
    const absl::StatusOr<Tensor> was = load(*before);
    const absl::StatusOr<Tensor> now = load(*after);
    if (was.ok() && now.ok()) {
      if (was->dtype() == now->dtype() && was->shape() == now->shape() &&
          was->bytes().view() == now->bytes().view()) {
        return std::nullopt;
      }
      if (auto weights = WeightChangeBetween(*was, *now))
        *change.mutable_weights() = *std::move(weights);
    } else if (SameMessage<tf::AttrValue>(before->Wire(), after->Wire())) {
      return std::nullopt;
    }
  }
  if (before != nullptr) change.set_before(AttrText(*before));
  if (after != nullptr) change.set_after(AttrText(*after));
  return change;
}

}  // namespace graphfold
