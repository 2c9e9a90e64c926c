#include "passes/ir/function.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace graphfold {
namespace {

// The copy shares the strings of `original`, which lives as long as its library.
std::unique_ptr<Body> CopyOf(const Body& original) {
  auto copy = std::make_unique<Body>(Body{original.graph.EmptySibling()});
  Graph& graph = copy->graph;
  const NodeList nodes = original.graph.Nodes();
  graph.Reserve(nodes.size());
  NodeList twins(original.graph.id_limit());
  for (const Node* node : nodes) {
    const Node* twin =
        graph.Add(node->name(), node->def(), node->device(),
                  {node->attrs().begin(), node->attrs().end()}, node->other_fields());
    if (node->fed()) graph.MarkFed(*twin);
    if (node->requested()) graph.MarkRequested(twin->output());
    twins[node->id()] = twin;
  }
  for (const Node* node : nodes) {
    const Node& twin = *twins[node->id()];
    for (const Input& input : node->inputs())
      graph.Connect(twin, twins[input.node->id()]->output(input.port));
    for (const Link& control : node->controls())
      graph.ConnectControl(twin, *twins[control.node->id()]);
  }
  for (const Node* argument : original.arguments) copy->arguments.push_back(twins[argument->id()]);
  for (const Node* result : original.results) copy->results.push_back(twins[result->id()]);
  copy->effects = twins[original.effects->id()];
  graph.types = original.graph.types;
  return copy;
}

// A copy of a copy does not pile up suffixes.
std::string CopyName(const Function& original, absl::string_view suffix, int number) {
  const absl::string_view name = original.name;
  return absl::StrCat(name.substr(0, name.rfind(suffix)), suffix, number);
}

}  // namespace

Function& Library::Put(Function function) {
  Function*& place = by_name_[function.name];
  if (place == nullptr) {
    storage_.push_back(std::make_unique<Function>());
    place = storage_.back().get();
    functions_.push_back(place);
  }
  *place = std::move(function);
  return *place;
}

int Library::NextCopyNumber(const Function& original, absl::string_view suffix) const {
  int number = 1;
  while (by_name_.contains(CopyName(original, suffix, number))) ++number;
  return number;
}

Function& Library::AddCopy(const Function& original, absl::string_view suffix) {
  return Put({.name = CopyName(original, suffix, NextCopyNumber(original, suffix)),
              .def = original.def,
              .is_copy = true,
              .is_edited = true,
              .head = original.head,
              .body = CopyOf(**original.body)});
}

void Library::KeepOnly(absl::FunctionRef<bool(absl::string_view)> is_needed) {
  std::erase_if(functions_, [&](const Function* function) { return !is_needed(function->name); });
  absl::erase_if(by_name_, [&](const auto& entry) { return !is_needed(entry.first); });
  std::erase_if(gradients, [&](const Gradient& gradient) { return !is_needed(gradient.of); });
}

Function* Library::Find(absl::string_view name) const {
  const auto entry = by_name_.find(name);
  return entry == by_name_.end() ? nullptr : entry->second;
}

}  // namespace graphfold
