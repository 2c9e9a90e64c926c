#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "passes/analysis/pass_context.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/tensor_name.h"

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
std::optional<std::string> ArgumentFor(const Node& input, const std::string& key,
                                       const PassArguments& arguments) {
  const absl::Span<const std::string> values = arguments.Strings(key + "_for_name");
  for (size_t i = 0; i < values.size(); ++i) {
    if (ParseTensorName(arguments.Strings("name")[i]).node == input.name()) return values[i];
  }
  return arguments.String(key);
}

absl::StatusOr<Operation> PlaceholderFor(const Node& input, PassContext& context) {
  if (input.later_outputs_used()) {
    return InvalidArgument("input ", Quoted(input.name()),
                           " cannot become a Placeholder, because more than its first "
                           "output is in use; name the nodes that read it as the inputs");
  }
  const DType own_type = input.output_type();
  DType dtype = own_type == DType::kInvalid ? DType::kFloat : own_type;
  if (const auto text = ArgumentFor(input, "type", context.arguments())) {
    GF_ASSIGN_OR_RETURN(dtype, ParseType(*text));
  }
  if (own_type != DType::kInvalid && dtype != own_type) {
    context.Note(absl::StrCat("The input ", Quoted(input.name()), " was ", NameOf(own_type),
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

}  // namespace

absl::Status StripUnusedNodes(PassContext& context) {
  const Graph& graph = context.graph();
  GF_RETURN_IF_ERROR(CheckNames(context.arguments(), graph));
  const NodeList pinned = PinnedNodes(graph);
  std::vector<std::pair<const Node*, Operation>> placeholders;
  for (const Node* node : pinned) {
    if (!node->fed() || node->op() == Op::kPlaceholder || !context.model().inputs_given) continue;
    GF_ASSIGN_OR_RETURN(Operation placeholder, PlaceholderFor(*node, context));
    placeholders.emplace_back(node, std::move(placeholder));
  }

  Rewriter& rewriter = context.rewriter();
  for (auto& [node, placeholder] : placeholders) {
    rewriter.Begin("make_placeholder", *node);
    rewriter.Redefine(*node, std::move(placeholder));
    rewriter.ClearControls(*node);
  }
  const std::vector<bool> needed = Ancestry(graph, pinned);
  NodeList unused = graph.Nodes();
  std::erase_if(unused, [&](const Node* node) { return needed[node->id()]; });
  rewriter.Begin("remove_unused_nodes");
  rewriter.Erase(unused);
  return absl::OkStatus();
}

}  // namespace graphfold
