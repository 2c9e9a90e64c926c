#include "client/cli/model_flags.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/text.h"

namespace graphfold {
namespace {

struct Assignment {
  std::string name;
  std::string value;
};

// Reads NAME=VALUE, for a name that is not yet among `earlier`.
absl::StatusOr<Assignment> ParseAssignment(absl::string_view flag, absl::string_view value,
                                           absl::string_view text, const auto& earlier) {
  const size_t equals = text.find('=');
  const std::string name(absl::StripAsciiWhitespace(text.substr(0, equals)));
  if (equals == absl::string_view::npos || name.empty())
    return InvalidArgument(flag, " takes NAME=", value, ", not ", Quoted(text));
  if (earlier.contains(name)) return InvalidArgument(flag, " names ", Quoted(name), " twice");
  return Assignment{name, std::string(absl::StripAsciiWhitespace(text.substr(equals + 1)))};
}

// Reads a shape as people copy it: "1,224,3", "[?, 224, 3]", "(None, 224, 3)" or "1x224x3".
absl::StatusOr<v1::InputShape> ParseShape(const std::string& text) {
  v1::InputShape shape;
  const std::string lower = absl::AsciiStrToLower(text);
  for (const absl::string_view item :
       absl::StrSplit(lower, absl::ByAnyChar("[](), x"), absl::SkipEmpty())) {
    int64_t size = -1;
    const bool is_valid =
        item == "?" || item == "none" || (absl::SimpleAtoi(item, &size) && size >= -1);
    if (!is_valid)
      return InvalidArgument("--shape takes sizes such as ?,224,224,3, not ", Quoted(text));
    shape.add_sizes(size);
  }
  return shape;
}

}  // namespace

absl::Status ModelFlags::AddTo(v1::OptimizeOptions& options) const {
  for (const std::string& text : constants) {
    GF_ASSIGN_OR_RETURN(const Assignment assignment,
                        ParseAssignment("--set", "VALUE", text, options.constants()));
    (*options.mutable_constants())[assignment.name] = assignment.value;
  }
  for (const std::string& text : shapes) {
    GF_ASSIGN_OR_RETURN(const Assignment assignment,
                        ParseAssignment("--shape", "SIZES", text, options.shapes()));
    GF_ASSIGN_OR_RETURN((*options.mutable_shapes())[assignment.name], ParseShape(assignment.value));
  }
  std::vector<std::string> keys = signatures;
  std::erase(keys, "");
  // One key goes in the field that every server knows.
  if (keys.size() == 1) {
    options.set_signature(keys.front());
  } else {
    options.mutable_signatures()->Add(keys.begin(), keys.end());
  }
  return absl::OkStatus();
}

absl::Status CheckTextIsUtf8(const v1::OptimizeOptions& options) {
  std::vector<absl::string_view> texts = {options.passes(), options.signature()};
  for (const auto* list : {&options.signatures(), &options.inputs(), &options.outputs()})
    texts.insert(texts.end(), list->begin(), list->end());
  for (const auto& [name, value] : options.constants()) texts.insert(texts.end(), {name, value});
  for (const auto& [name, shape] : options.shapes()) texts.emplace_back(name);
  for (const absl::string_view text : texts) {
    if (!IsUtf8(text)) return InvalidArgument(Quoted(text), " is not UTF-8");
  }
  return absl::OkStatus();
}

}  // namespace graphfold
