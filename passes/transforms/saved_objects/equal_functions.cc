#include "passes/transforms/saved_objects/equal_functions.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "passes/analysis/call_site.h"
#include "passes/io/graph_def/function_def.h"
#include "passes/io/graph_def/function_signature.h"
#include "passes/ir/wire.h"
#include "passes/transforms/control_flow/call_edits.h"
#include "passes/transforms/saved_objects/function_edits.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

void AppendPiece(absl::string_view piece, std::string& text) {
  absl::StrAppend(&text, piece.size(), ":", piece);
}

bool IsSeeded(const Node* node) {
  return node->IntAttr("seed").value_or(0) != 0 || node->IntAttr("seed2").value_or(0) != 0;
}

}  // namespace

std::string EqualFunctions::Describe(const Node& node) {
  std::string text;
  AppendPiece(node.op_name(), text);
  AppendPiece(node.device(), text);
  // Such a node may find its state by its own name.
  if (node.attr("shared_name") != nullptr) AppendPiece(node.name(), text);
  Attrs attrs = AttrsWithoutShapes(node);
  // The places of a function's ends are described by their order.
  if (node.op() == Op::k_Arg || node.op() == Op::k_Retval) EraseAttr(attrs, "index");
  std::ranges::sort(attrs, {}, &Attr::name);
  for (const Attr& attr : attrs) {
    AppendPiece(attr.name, text);
    const StoredTensor* tensor = attr.value.AsTensor();
    if (tensor != nullptr && tensor->is_array()) {
      absl::StrAppend(&text, "#", weights_.NumberOf(*tensor), ";");
    } else {
      AppendPiece(attr.value.Wire(), text);
    }
  }
  return text;
}

// Nodes are numbered as a walk from the results meets them.
std::string EqualFunctions::Describe(Function& function, const Body& body) {
  tf::FunctionDef marks;
  *marks.mutable_attr() = HeadOf(function).attr();
  marks.mutable_attr()->erase("_input_shapes");
  std::string text = absl::StrCat(body.arguments.size(), ",", body.results.size(), ",");
  AppendPiece(SerializeDeterministically(marks), text);
  for (const Node* argument : body.arguments) {
    const Parameter parameter =
        ParameterOf(function, static_cast<int>(*argument->IntAttr("index")));
    AppendPiece(parameter.shape ? ShapeText(*parameter.shape) : "", text);
    for (const auto& contents : parameter.def.handle_data())
      AppendPiece(contents.SerializeAsString(), text);
  }
  NodeList order;
  absl::flat_hash_map<const Node*, size_t> numbers;
  const auto number_of = [&](const Node* node) {
    const auto [entry, is_new] = numbers.try_emplace(node, order.size());
    if (is_new) order.push_back(node);
    return entry->second;
  };
  std::ranges::for_each(body.arguments, number_of);
  std::ranges::for_each(body.results, number_of);
  number_of(body.effects);
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (size_t i = 0; i < order.size(); ++i) {
    const Node& node = *order[i];
    AppendPiece(Describe(node), text);
    for (const Input& input : node.inputs())
      absl::StrAppend(&text, number_of(input.node), ".", input.port, ",");
    for (const Link& control : node.controls())
      absl::StrAppend(&text, "^", number_of(control.node), ",");
    text += "\n";
  }
  // Callers of one function draw from one stream, and each would get other numbers than before.
  if (std::ranges::any_of(order, IsSeeded)) AppendPiece(function.name, text);
  module_.graph.meter().Charge(text.size());
  return text;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by the limit on nesting.
Function& EqualFunctions::FirstEqual(Function& function, int depth) {
  const auto [known, is_new] = first_equal_.try_emplace(&function, &function);
  const Body* body = is_new && depth < max_nesting_ ? BodyOf(function, module_) : nullptr;
  if (body == nullptr) return *known->second;
  for (const CallSite& site : CallSitesOf(body->graph, module_.library)) {
    std::vector<Function*> callees = site.callees;
    for (Function*& callee : callees) callee = &FirstEqual(*callee, depth + 1);
    if (callees == site.callees) continue;
    EditGraphOf(&function, module_,
                [&](Rewriter& rewriter) { Retarget(site, callees, {}, rewriter); });
  }
  Function* first = by_description_.try_emplace(Describe(function, *body), &function).first->second;
  first_equal_[&function] = first;
  return *first;
}

}  // namespace graphfold
