#include "passes/ir/tensor_name.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "passes/base/errors.h"
#include "passes/base/text.h"

namespace graphfold {

TensorName ParseTensorName(absl::string_view text) {
  if (absl::ConsumePrefix(&text, "^")) return {text, TensorName::kControlPort};
  size_t digits = text.size();
  while (digits > 0 && absl::ascii_isdigit(text[digits - 1])) --digits;
  int port = 0;
  if (digits < 2 || text[digits - 1] != ':' || !absl::SimpleAtoi(text.substr(digits), &port)) {
    return {text, 0};
  }
  return {text.substr(0, digits - 1), port};
}

std::string Spell(TensorName name) {
  if (name.port == TensorName::kControlPort) return absl::StrCat("^", name.node);
  return name.port == 0 ? std::string(name.node) : absl::StrCat(name.node, ":", name.port);
}

absl::StatusOr<Value> FindValue(const Graph& graph, absl::string_view name,
                                absl::string_view role) {
  const TensorName parsed = ParseTensorName(absl::StripAsciiWhitespace(WithoutByteOrderMark(name)));
  const Node* node = graph.Find(parsed.node);
  if (node == nullptr) {
    NearestName nearest(parsed.node);
    for (const Node* candidate : graph.Nodes()) nearest.Consider(candidate->name());
    const bool may_be_list = absl::StrContains(parsed.node, ' ');
    return InvalidArgument("the ", role, " ", Quoted(parsed.node), " is not in the graph",
                           may_be_list ? " (commas separate names)" : "", nearest.Suggestion());
  }
  // A node without outputs can still be run, under its bare name.
  if (const auto count = node->output_count(); count && parsed.port > 0 && parsed.port >= *count) {
    return InvalidArgument("the ", role, " ", Quoted(name), " does not exist: its node has ",
                           *count, " outputs");
  }
  return node->output(std::max(parsed.port, 0));
}

}  // namespace graphfold
