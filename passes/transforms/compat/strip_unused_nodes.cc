#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/ir/tensor_name.h"
#include "passes/rewrite/pass_context.h"

namespace graphfold {
namespace {

absl::StatusOr<DType> ParseType(absl::string_view text) {
  const std::string name = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (name == "float16") return DType::kHalf;
  if (name == "float32") return DType::kFloat;
  if (name == "float64") return DType::kDouble;
  for (int number = static_cast<int>(DType::kFloat); number <= static_cast<int>(DType::kUint64);
       ++number) {
    if (NameOf(static_cast<DType>(number)) == name) return static_cast<DType>(number);
  }
  return InvalidArgument(Quoted(text), " is no type, such as float, int32 or uint8");
}

// "1,224,224,3"; -1 or ? is an unknown size, and no text at all is a scalar.
absl::StatusOr<Shape> ParseShape(absl::string_view text) {
  Shape shape;
  if (absl::StripAsciiWhitespace(text).empty()) return shape;
  for (const absl::string_view item : absl::StrSplit(text, ',')) {
    int64_t size = -1;
    if (absl::StripAsciiWhitespace(item) != "?" && (!absl::SimpleAtoi(item, &size) || size < -1)) {
      return InvalidArgument(Quoted(text), " is no shape, such as \"-1,224,224,3\"");
    }
    shape.push_back(size);
  }
  return shape;
}

absl::Status CheckNames(const PassArguments& arguments, const Graph& graph) {
  const absl::Span<const std::string> names = arguments.Strings("name");
  for (const char* key : {"type_for_name", "shape_for_name"}) {
    const size_t count = arguments.Strings(key).size();
    if (count != 0 && count != names.size()) {
      return InvalidArgument("name is given ", names.size(), " times, but ", key, " ", count);
    }
  }
  for (const std::string& name : names)
    GF_RETURN_IF_ERROR(FindValue(graph, name, "input").status());
  return absl::OkStatus();
}

// The argument "KEY_for_name" that goes with the name of `input`, or else "KEY".
std::optional<std::string> ArgumentFor(Value input, const std::string& key,
                                       const PassArguments& arguments) {
  const absl::Span<const std::string> values = arguments.Strings(key + "_for_name");
  for (size_t i = 0; i < values.size(); ++i) {
    const TensorName name = ParseTensorName(arguments.Strings("name")[i]);
    if (name == TensorName{input.node->name(), input.port}) return values[i];
  }
  return arguments.String(key);
}

absl::StatusOr<Operation> PlaceholderFor(Value input, PassContext& context) {
  const DType own_type = input.node->output_type(input.port);
  DType dtype = own_type == DType::kInvalid ? DType::kFloat : own_type;
  if (const auto text = ArgumentFor(input, "type", context.arguments())) {
    GF_ASSIGN_OR_RETURN(dtype, ParseType(*text));
  }
  if (own_type != DType::kInvalid && dtype != own_type) {
    context.Note(absl::StrCat("The input ", Quoted(Spell(input)), " was ", NameOf(own_type),
                              " and is now ", NameOf(dtype),
                              ", as asked; its readers are unchanged."));
  }
  PartialShape shape;
  if (const auto text = ArgumentFor(input, "shape", context.arguments())) {
    GF_ASSIGN_OR_RETURN(shape, ParseShape(*text));
  }
  return Operation{Op::kPlaceholder,
                   {},
                   {{"dtype", AttrValue::Type(dtype)}, {"shape", AttrValue::OfShape(shape)}}};
}

// One for each output of `node`, up to the last that is an input.
absl::StatusOr<std::vector<Operation>> PlaceholdersFor(const Node& node, PassContext& context) {
  absl::btree_set<int> fed_ports;
  for (const std::string& input : context.model().inputs) {
    const TensorName name = ParseTensorName(input);
    if (name.node == node.name()) fed_ports.insert(name.port);
  }
  if (fed_ports.empty()) fed_ports.insert(0);
  const int last = *fed_ports.rbegin();
  const auto is_fed = [&](const Link& use) {
    return fed_ports.contains(use.node->input(use.slot).port);
  };
  if (!std::ranges::all_of(node.uses(), is_fed) || (last == 0 && node.later_outputs_used())) {
    return InvalidArgument("input ", Quoted(node.name()),
                           " cannot become a Placeholder, because more of its outputs are in use "
                           "than are inputs; list each, as in ",
                           Quoted(absl::StrCat(node.name(), ":0,", node.name(), ":1")));
  }
  std::vector<Operation> placeholders;
  for (int port = 0; port <= last; ++port) {
    context.graph().meter().Charge(kBytesPerNode);
    GF_ASSIGN_OR_RETURN(placeholders.emplace_back(), PlaceholderFor(node.output(port), context));
  }
  return placeholders;
}

// A Placeholder has one output, so an IdentityN keeps the names of several.
void Replace(const Node& input, std::vector<Operation> placeholders, Rewriter& rewriter) {
  rewriter.Begin("make_placeholder", input);
  rewriter.ClearControls(input);
  if (placeholders.size() == 1) return rewriter.Redefine(input, std::move(placeholders[0]));
  std::vector<Value> values;
  std::vector<DType> types;
  for (Operation& placeholder : placeholders) {
    const Node& added = rewriter.Add(absl::StrCat(input.name(), "/output_", values.size()),
                                     std::move(placeholder), input.device());
    values.push_back(added.output());
    types.push_back(added.output_type());
  }
  rewriter.Redefine(input, {Op::kIdentityN, values, {{"T", AttrValue::Types(types)}}});
}

bool IsMadeOfPlaceholders(const Node& node) {
  const auto is_placeholder = [](const Input& input) {
    return input.node->op() == Op::kPlaceholder;
  };
  return node.op() == Op::kPlaceholder ||
         (node.op() == Op::kIdentityN && std::ranges::all_of(node.inputs(), is_placeholder));
}

}  // namespace

absl::Status StripUnusedNodes(PassContext& context) {
  const Graph& graph = context.graph();
  GF_RETURN_IF_ERROR(CheckNames(context.arguments(), graph));
  const NodeList pinned = PinnedNodes(graph);
  std::vector<std::pair<const Node*, std::vector<Operation>>> replacements;
  absl::btree_set<absl::string_view> input_nodes;
  for (const std::string& input : context.model().inputs)
    input_nodes.insert(ParseTensorName(input).node);
  for (const Node* node : pinned) {
    if (!node->fed() || IsMadeOfPlaceholders(*node) || !context.model().inputs_given) continue;
    // What the methods of a SavedModel capture is opaque too, though no caller feeds it.
    if (context.model().saved != nullptr && !input_nodes.contains(node->name())) continue;
    GF_ASSIGN_OR_RETURN(std::vector<Operation> placeholders, PlaceholdersFor(*node, context));
    replacements.emplace_back(node, std::move(placeholders));
  }

  Rewriter& rewriter = context.rewriter();
  for (auto& [node, placeholders] : replacements) Replace(*node, std::move(placeholders), rewriter);
  const std::vector<bool> needed = Ancestry(graph, pinned);
  NodeList unused = graph.Nodes();
  std::erase_if(unused, [&](const Node* node) { return needed[node->id()]; });
  rewriter.Begin("remove_unused_nodes");
  rewriter.Erase(unused);
  return absl::OkStatus();
}

}  // namespace graphfold
