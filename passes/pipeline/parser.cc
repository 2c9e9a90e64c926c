#include "passes/pipeline/parser.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/text.h"

namespace graphfold {
namespace {

constexpr ParameterDef kIgnoreErrors = {"ignore_errors", ParameterDef::Type::kBool, "false"};

bool IsNameChar(char c) { return absl::ascii_isalnum(c) || c == '_' || !absl::ascii_isascii(c); }
bool IsBareValueChar(char c) { return IsNameChar(c) || c == '-' || c == '.' || c == '/'; }

// Hands out the tokens of one text, past spaces and comments.
class Scanner {
 public:
  explicit Scanner(absl::string_view text) : text_(WithoutByteOrderMark(text)), rest_(text_) {}

  bool AtEnd() { return Skip().empty(); }

  bool Take(char c) {
    if (AtEnd() || rest_.front() != c) return false;
    rest_.remove_prefix(1);
    return true;
  }

  // Empty if there is none.
  absl::string_view TakeWord(bool (*belongs)(char)) {
    Skip();
    const absl::string_view word =
        rest_.substr(0, std::ranges::find_if_not(rest_, belongs) - rest_.begin());
    rest_.remove_prefix(word.size());
    return word;
  }

  absl::StatusOr<absl::string_view> TakeValue() {
    if (!Take('"')) {
      const absl::string_view word = TakeWord(IsBareValueChar);
      if (word.empty()) return Expected("a value, bare or in double quotes");
      return word;
    }
    for (size_t i = 0; i < rest_.size(); i += rest_[i] == '\\' ? 2 : 1) {
      if (rest_[i] != '"') continue;
      const absl::string_view value = rest_.substr(0, i);
      rest_.remove_prefix(i + 1);
      return value;
    }
    return ErrorAt(rest_.data() - 1, "this quote is never closed");
  }

  absl::Status Expected(absl::string_view what) {
    const std::string found = AtEnd() ? "the end" : Quoted(rest_.substr(0, 1));
    return ErrorAt(rest_.data(), "expected ", what, ", but found ", found);
  }

  template <typename... Pieces>
  absl::Status ErrorAt(const char* place, const Pieces&... pieces) const {
    const absl::string_view before = text_.substr(0, place - text_.data());
    const absl::string_view line = before.substr(before.rfind('\n') + 1);
    const auto starts_character = [](char c) { return (c & 0xC0) != 0x80; };
    return InvalidArgument("line ", std::ranges::count(before, '\n') + 1, ", column ",
                           std::ranges::count_if(line, starts_character) + 1, ": ", pieces...);
  }

 private:
  absl::string_view Skip() {
    for (rest_ = absl::StripLeadingAsciiWhitespace(rest_);
         !rest_.empty() && rest_.front() == '#';) {
      rest_ = absl::StripLeadingAsciiWhitespace(
          rest_.substr(std::min(rest_.find_first_of("\r\n"), rest_.size())));
    }
    return rest_;
  }

  absl::string_view text_;
  absl::string_view rest_;
};

// Null if `value` is one of that type.
const char* WantedInsteadOf(absl::string_view value, ParameterDef::Type type) {
  bool flag = false;
  int64_t number = 0;
  if (type == ParameterDef::Type::kBool && !absl::SimpleAtob(value, &flag)) return "true or false";
  if (type == ParameterDef::Type::kInt && !absl::SimpleAtoi(value, &number))
    return "a whole number";
  double real = 0;
  if (type == ParameterDef::Type::kFloat &&
      !(absl::SimpleAtod(value, &real) && std::isfinite(real)))
    return "a number";
  return nullptr;
}

absl::Status ParseArgument(Scanner& scanner, absl::Span<const ParameterDef> parameters,
                           PassCall& call) {
  const absl::string_view key = scanner.TakeWord(IsNameChar);
  if (key.empty()) return scanner.Expected("the name of a parameter or ')'");
  if (!scanner.Take('='))
    return scanner.Expected("'=' (a value with ',' or ':' needs double quotes)");
  const auto parameter = std::ranges::find(parameters, key, &ParameterDef::name);
  if (parameter == parameters.end()) {
    NearestName nearest(key);
    for (const ParameterDef& known : parameters) nearest.Consider(known.name);
    return scanner.ErrorAt(key.data(), call.pass->name, " has no parameter ", Quoted(key),
                           nearest.Suggestion());
  }
  GF_ASSIGN_OR_RETURN(const absl::string_view value, scanner.TakeValue());
  if (const char* wanted = WantedInsteadOf(value, parameter->type)) {
    return scanner.ErrorAt(value.data(), key, " must be ", wanted, ", not ", Quoted(value));
  }
  if (!parameter->repeated && !call.arguments.Strings(key).empty()) {
    return scanner.ErrorAt(key.data(), key, " is given twice");
  }
  call.arguments.Add(key, value);
  return absl::OkStatus();
}

absl::StatusOr<PassCall> ParseCall(Scanner& scanner, absl::string_view name, const PassDef& pass) {
  PassCall call{&pass};
  std::vector<ParameterDef> parameters = pass.parameters;
  parameters.push_back(kIgnoreErrors);
  for (const bool has_list = scanner.Take('('); has_list && !scanner.Take(')'); scanner.Take(',')) {
    GF_RETURN_IF_ERROR(ParseArgument(scanner, parameters, call));
  }
  for (const ParameterDef& parameter : parameters) {
    if (!call.arguments.Strings(parameter.name).empty()) continue;
    if (parameter.required)
      return scanner.ErrorAt(name.data(), name, " needs the parameter ", parameter.name);
    if (!parameter.default_value.empty())
      call.arguments.Add(parameter.name, parameter.default_value);
  }
  call.ignore_errors = *call.arguments.Bool(kIgnoreErrors.name);
  return call;
}

class Expander {
 public:
  explicit Expander(const Environment& environment)
      : limits_(environment.resources.limits),
        pipelines_(BuiltInPipelines().begin(), BuiltInPipelines().end()) {
    for (const v1::PipelineInfo& pipeline : environment.pipelines) {
      pipelines_.push_back({pipeline.name(), pipeline.summary(), pipeline.passes()});
    }
  }

  // NOLINTNEXTLINE(misc-no-recursion): bounded by the limit on nesting.
  absl::Status Expand(absl::string_view text, int depth) {
    const absl::Span<const PassDef> passes = Passes();
    Scanner scanner(text);
    do {
      const absl::string_view name = scanner.TakeWord(IsNameChar);
      if (name.empty()) return scanner.Expected("the name of a pass (spaces separate passes)");
      if (const auto pass = std::ranges::find(passes, name, &PassDef::name); pass != passes.end()) {
        if (calls.size() == limits_.max_passes)
          return PastLimit("it has more than ", limits_.max_passes, " passes");
        GF_ASSIGN_OR_RETURN(calls.emplace_back(), ParseCall(scanner, name, *pass));
        continue;
      }
      const auto pipeline = std::ranges::find(pipelines_, name, &PipelineDef::name);
      if (pipeline == pipelines_.end()) return Unknown(name, scanner);
      if (scanner.Take('(') && !scanner.Take(')'))
        return scanner.Expected("')', since a named pipeline takes no arguments");
      if (depth == limits_.max_nesting)
        return InvalidArgument("the pipeline ", Quoted(name),
                               " contains itself, or nests too deep");
      const size_t first = calls.size();
      GF_RETURN_IF_ERROR(Expand(pipeline->passes, depth + 1));
      if (pipeline->repeats) calls.back().ends_cycle_of = calls.size() - first;
    } while (!scanner.AtEnd());
    return absl::OkStatus();
  }

  std::vector<PassCall> calls;

 private:
  absl::Status Unknown(absl::string_view name, const Scanner& scanner) const {
    if (IsUnsupportedTransform(name)) {
      return scanner.ErrorAt(name.data(), "graphfold does not offer the Graph Transform Tool's ",
                             Quoted(name),
                             absl::StrContains(name, "quantiz")
                                 ? "; use quantize_int8(cpu=vnni) or (cpu=avx2), with --data"
                                 : "");
    }
    NearestName nearest(name);
    for (const PassDef& pass : Passes()) nearest.Consider(pass.name);
    for (const PipelineDef& pipeline : pipelines_) nearest.Consider(pipeline.name);
    return scanner.ErrorAt(name.data(), "there is no pass ", Quoted(name), nearest.Suggestion());
  }

  const Limits& limits_;
  std::vector<PipelineDef> pipelines_;
};

}  // namespace

absl::StatusOr<std::vector<PassCall>> ParsePipeline(absl::string_view text,
                                                    const Environment& environment) {
  Expander expander(environment);
  if (const absl::Status status = expander.Expand(text.empty() ? "inference" : text, 0);
      !status.ok()) {
    return WithContext(status, "the pipeline is not valid");
  }
  return std::move(expander.calls);
}

}  // namespace graphfold
