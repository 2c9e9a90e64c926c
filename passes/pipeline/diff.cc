#include "passes/pipeline/diff.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/pipeline/diff/attribute_change.h"
#include "passes/pipeline/named_model.h"
#include "passes/pipeline/report/node_state.h"

namespace graphfold {
namespace {

using v1::Comparison;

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
                         const MemoryBudget& budget, Comparison& comparison) {
  Comparison::NodeChange change;
  *change.mutable_before() = StateOf(was);
  *change.mutable_after() = StateOf(now);
  Pairs<AttrValue> attrs;
  GF_RETURN_IF_ERROR(Collect(before, was, 0, attrs));
  GF_RETURN_IF_ERROR(Collect(after, now, 1, attrs));
  for (const auto& [name, values] : attrs) {
    auto difference =
        ChangeBetween(values[0] ? &*values[0] : nullptr, values[1] ? &*values[1] : nullptr, budget);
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

void CompareFunctionsAndFiles(const std::array<const Model*, 2>& models, Comparison& comparison) {
  Pairs<absl::string_view> functions;
  Pairs<absl::string_view> files;
  for (int side = 0; side < 2; ++side) {
    for (const Function* function : models[side]->library.functions())
      functions[function->name][side] = function->def.view();
    if (models[side]->saved == nullptr) continue;
    for (const auto& file : models[side]->saved->files) files[file.name][side] = file.bytes.view();
  }
  AddChanges("function", functions, SameMessage<tf::FunctionDef>, comparison);
  AddChanges("file", files, std::equal_to(), comparison);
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

absl::StatusOr<Comparison> Diff(const ModelBytes& first, const ModelBytes& second,
                                const v1::DiffOptions& options, const Resources& resources) {
  GF_ASSIGN_OR_RETURN(const Model before, ReadNamedModel(first, options.before_path(), resources));
  GF_ASSIGN_OR_RETURN(const Model after, ReadNamedModel(second, options.after_path(), resources));
  Comparison comparison;
  for (const Node* node : before.graph.Nodes()) {
    GF_RETURN_IF_ERROR(resources.cancellation.Check());
    if (const Node* namesake = after.graph.Find(node->name())) {
      GF_RETURN_IF_ERROR(
          CompareNode(before, *node, after, *namesake, resources.budget, comparison));
      GF_RETURN_IF_ERROR(resources.budget.FirstRefusal());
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
  CompareFunctionsAndFiles({&before, &after}, comparison);
  CompareMetaGraphs(before, after, comparison);
  comparison.set_same(comparison.removed().empty() && comparison.added().empty() &&
                      comparison.changed().empty() && comparison.other_changes().empty());
  return comparison;
}

}  // namespace graphfold
