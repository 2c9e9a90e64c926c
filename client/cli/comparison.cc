#include "client/cli/comparison.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/attr_text.h"
#include "client/cli/local_model.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/ir/wire.h"

namespace graphfold {
namespace {

using cli::Comparison;

// A few bytes can stand for a tensor of any size; past this, only the bytes are compared.
constexpr size_t kMostTensorMemory = size_t{4} << 30;

// Whether two serialized messages hold the same, whatever the order of fields and maps.
template <typename Message>
bool SameMessage(absl::string_view a, absl::string_view b) {
  if (a == b) return true;
  Message first;
  Message second;
  return first.ParseFromArray(a.data(), static_cast<int>(a.size())) &&
         second.ParseFromArray(b.data(), static_cast<int>(b.size())) &&
         SerializeDeterministically(first) == SerializeDeterministically(second);
}

std::optional<Comparison::WeightChange> ChangeBetween(const Tensor& before, const Tensor& after) {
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

// Either value may be null. Nothing if they are the same.
std::optional<Comparison::AttributeChange> ChangeBetween(const AttrValue* before,
                                                         const AttrValue* after) {
  Comparison::AttributeChange change;
  if (before != nullptr && after != nullptr) {
    if (before->Wire() == after->Wire()) return std::nullopt;
    const MemoryBudget budget(kMostTensorMemory);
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
      if (auto weights = ChangeBetween(*was, *now)) *change.mutable_weights() = *std::move(weights);
    } else if (SameMessage<tf::AttrValue>(before->Wire(), after->Wire())) {
      return std::nullopt;
    }
  }
  if (before != nullptr) change.set_before(AttrText(*before));
  if (after != nullptr) change.set_after(AttrText(*after));
  return change;
}

// What two collections hold under each name, in order of name.
template <typename T>
using Pairs = std::map<std::string, std::array<std::optional<T>, 2>>;

absl::Status Collect(const Model& model, const Node& node, int side, Pairs<AttrValue>& pairs) {
  for (const Attr& attr : node.attrs()) pairs[std::string(attr.name)][side] = attr.value;
  if (!node.device().empty()) pairs["device"][side] = AttrValue::String(node.device());
  if (model.saved == nullptr || !model.saved->values.Has(node)) return absl::OkStatus();
  const absl::StatusOr<std::vector<StoredTensor>> saved = model.saved->values.Read(node);
  if (!saved.ok()) {
    return WithContext(saved.status(), absl::StrCat("cannot read ", Quoted(node.name()), " of the ",
                                                    side == 0 ? "first" : "second", " model"));
  }
  // A table has keys and values.
  for (size_t i = 0; i < saved->size(); ++i) {
    const std::string name = i + 1 < saved->size() ? "saved keys" : "saved value";
    pairs[name][side] = AttrValue::OfTensor((*saved)[i]);
  }
  return absl::OkStatus();
}

absl::Status CompareNode(const Model& before, const Node& was, const Model& after, const Node& now,
                         Comparison& comparison) {
  Comparison::NodeChange change;
  *change.mutable_before() = StateOf(was);
  *change.mutable_after() = StateOf(now);
  Pairs<AttrValue> attrs;
  GF_RETURN_IF_ERROR(Collect(before, was, 0, attrs));
  GF_RETURN_IF_ERROR(Collect(after, now, 1, attrs));
  for (const auto& [name, values] : attrs) {
    auto difference =
        ChangeBetween(values[0] ? &*values[0] : nullptr, values[1] ? &*values[1] : nullptr);
    if (!difference) continue;
    difference->set_name(name);
    *change.add_attributes() = *std::move(difference);
  }
  if (change.attributes().empty() && was.op_name() == now.op_name() &&
      std::ranges::equal(change.before().inputs(), change.after().inputs())) {
    comparison.set_unchanged(comparison.unchanged() + 1);
  } else {
    *comparison.add_changed() = std::move(change);
  }
  return absl::OkStatus();
}

template <typename Same>
void AddChanges(absl::string_view kind, const Pairs<absl::string_view>& pairs, Same same,
                Comparison& comparison) {
  for (const auto& [name, sides] : pairs) {
    const auto& [was, now] = sides;
    if (was && now && same(*was, *now)) continue;
    comparison.add_other_changes(
        absl::StrCat(kind, " ", Quoted(name), !was ? " added" : (!now ? " removed" : " changed")));
  }
}

void CompareFunctionsAndAssets(const std::array<const Model*, 2>& models, Comparison& comparison) {
  Pairs<absl::string_view> functions;
  Pairs<absl::string_view> assets;
  for (int side = 0; side < 2; ++side) {
    for (const Function* function : models[side]->library.functions())
      functions[function->name][side] = function->def.view();
    if (models[side]->saved == nullptr) continue;
    for (const auto& asset : models[side]->saved->assets)
      assets[asset.name][side] = asset.bytes.view();
  }
  AddChanges("function", functions, SameMessage<tf::FunctionDef>, comparison);
  AddChanges("file", assets, std::equal_to(), comparison);
}

void CompareMetaGraphs(const Model& before, const Model& after, Comparison& comparison) {
  const tf::MetaGraphDef none;
  const tf::MetaGraphDef& was = before.meta == nullptr ? none : *before.meta;
  const tf::MetaGraphDef& now = after.meta == nullptr ? none : *after.meta;
  const google::protobuf::Descriptor& fields = *tf::MetaGraphDef::descriptor();
  for (int i = 0; i < fields.field_count(); ++i) {
    google::protobuf::util::MessageDifferencer differencer;
    if (!differencer.CompareWithFields(was, now, {fields.field(i)}, {fields.field(i)})) {
      comparison.add_other_changes(
          absl::StrCat("the MetaGraph's ", fields.field(i)->name(), " changed"));
    }
  }
}

}  // namespace

absl::StatusOr<Comparison> Compare(const Model& before, const Model& after) {
  Comparison comparison;
  for (const Node* node : before.graph.Nodes()) {
    if (const Node* namesake = after.graph.Find(node->name())) {
      GF_RETURN_IF_ERROR(CompareNode(before, *node, after, *namesake, comparison));
    } else {
      *comparison.add_removed() = StateOf(*node);
    }
  }
  for (const Node* node : after.graph.Nodes()) {
    if (before.graph.Find(node->name()) == nullptr) *comparison.add_added() = StateOf(*node);
  }
  if (before.graph.producer_version != after.graph.producer_version) {
    comparison.add_other_changes(absl::StrCat("producer version ", before.graph.producer_version,
                                              " -> ", after.graph.producer_version));
  }
  CompareFunctionsAndAssets({&before, &after}, comparison);
  CompareMetaGraphs(before, after, comparison);
  comparison.set_same(comparison.removed().empty() && comparison.added().empty() &&
                      comparison.changed().empty() && comparison.other_changes().empty());
  return comparison;
}

}  // namespace graphfold
