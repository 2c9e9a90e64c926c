#include "tests/support/graph_text.h"

#include <algorithm>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace graphfold::test {
namespace {

constexpr std::pair<const char*, Type> kTypeNames[] = {
    {"f16", kF16},   {"bf16", kBf16},     {"f32", kF32},           {"f64", kF64},
    {"i8", kI8},     {"i16", kI16},       {"i32", kI32},           {"i64", kI64},
    {"u8", kU8},     {"u16", kU16},       {"u32", kU32},           {"u64", kU64},
    {"bool", kBool}, {"string", kString}, {"resource", kResource}, {"quint8", kQuint8}};

// Splits at any of `separators` outside brackets and quotes, and drops empty pieces.
std::vector<std::string> SplitOutside(absl::string_view text, absl::string_view separators) {
  std::vector<std::string> pieces(1);
  int depth = 0;
  bool quoted = false;
  for (const char c : text) {
    if (c == '"') quoted = !quoted;
    if (!quoted && absl::StrContains("([{", c)) ++depth;
    if (!quoted && absl::StrContains(")]}", c)) --depth;
    if (!quoted && depth == 0 && absl::StrContains(separators, c)) {
      pieces.emplace_back();
    } else {
      pieces.back() += c;
    }
  }
  Require(depth == 0 && !quoted, "unbalanced brackets or quotes in: " + std::string(text));
  for (std::string& piece : pieces) absl::StripAsciiWhitespace(&piece);
  std::erase(pieces, "");
  return pieces;
}

std::pair<std::string, std::string> ParseAttribute(const std::string& word) {
  Require(absl::StrContains(word, '='), "expected KEY=VALUE, not: " + word);
  return absl::StrSplit(word, absl::MaxSplits('=', 1));
}

void ExpandParameters(std::vector<std::string>& inputs) {
  if (inputs.size() < 2 || !inputs[1].starts_with("params[")) return;
  const std::string dims = inputs[1].substr(6);
  inputs[1] = "pos" + dims;
  inputs.insert(inputs.begin() + 1, 3, "rand" + dims);
}

NodeText ParseNode(const std::string& line) {
  const std::vector<std::string> words = SplitOutside(line, " \n");
  const auto equals = std::find(words.begin(), words.end(), "=");
  Require(equals != words.begin() && words.end() - equals > 1, "expected NAME = ...: " + line);
  NodeText node{.name = equals[-1]};
  for (auto mark = words.begin(); mark != equals - 1; ++mark) {
    if (*mark == "feed") {
      node.feed = true;
    } else {
      Require(absl::StartsWith(*mark, "fetch"), "expected feed or fetch: " + line);
      node.fetches.push_back(node.name + mark->substr(5));
    }
  }
  const size_t open = equals[1].find('(');
  node.op = open == std::string::npos ? "Const" : equals[1].substr(0, open);
  node.inputs =
      open == std::string::npos ? std::vector{equals[1]} : ParseList(equals[1].substr(open));
  ExpandParameters(node.inputs);
  for (auto word = equals + 2; word != words.end(); ++word) {
    const size_t bracket = std::min(word->find('['), word->size());
    if (word->front() == '@') {
      node.device = word->substr(1);
    } else if (TypeNamed(word->substr(0, bracket))) {
      node.attributes.emplace_back("dtype", word->substr(0, bracket));
      if (bracket < word->size()) {
        node.attributes.emplace_back("shape", "shape" + word->substr(bracket));
      }
    } else {
      node.attributes.push_back(ParseAttribute(*word));
    }
  }
  return node;
}

FunctionText ParseFunction(const std::string& text) {
  const std::vector<std::string> words = SplitOutside(text, " \n");
  Require(words.size() >= 5 && words[2] == "->", "expected function F(...) -> (...) {...}");
  const size_t open = words[1].find('(');
  FunctionText function{.name = words[1].substr(0, open), .results = ParseList(words[3])};
  for (const std::string& argument : ParseList(words[1].substr(open))) {
    const std::vector<std::string> parts = SplitOutside(argument, ":");
    function.arguments.emplace_back(parts.at(0), TypeNamed(parts.at(1)).value());
  }
  for (size_t i = 4; i + 1 < words.size(); ++i) {
    function.attributes.push_back(ParseAttribute(words[i]));
  }
  function.nodes = ParseGraphText(words.back().substr(1, words.back().size() - 2)).nodes;
  return function;
}

double ParseNumber(const std::string& text) {
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  double number = 0;
  Require(absl::SimpleAtod(text, &number), "not a number: " + text);
  return number;
}

void ParseNested(const std::string& text, size_t depth, Array& array) {
  if (text.front() != '[') return array.values.push_back(ParseNumber(text));
  const std::vector<std::string> items = ParseList(text);
  if (array.dims.size() == depth) array.dims.push_back(std::ssize(items));
  for (const std::string& item : items) ParseNested(item, depth + 1, array);
}

std::vector<double> RandomValues(int64_t count, bool positive, const std::string& seed) {
  std::seed_seq sequence(seed.begin(), seed.end());
  std::mt19937 random(sequence);
  std::vector<double> values(count);
  for (double& value : values) {
    const double unit = static_cast<double>(random()) / 0x1p32;
    value = positive ? 0.5 + unit : (0.25 + 0.75 * unit) * (random() % 2 == 0 ? 1 : -1);
  }
  return values;
}

}  // namespace

GraphText ParseGraphText(const std::string& text) {
  std::string code;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    code += std::string(line.substr(0, line.find('#'))) + "\n";
  }
  GraphText graph;
  for (const std::string& statement : SplitOutside(code, ";\n")) {
    if (absl::StartsWith(statement, "function ")) {
      graph.functions.push_back(ParseFunction(statement));
    } else {
      graph.nodes.push_back(ParseNode(statement));
    }
  }
  return graph;
}

bool IsLiteral(const std::string& text) {
  double number = 0;
  return absl::StrContains(text, '[') || text == "true" || text == "false" ||
         absl::SimpleAtod(text, &number);
}

Literal ParseLiteral(const std::string& text, Type float_type, const std::string& seed) {
  Literal literal;
  Array& array = literal.array;
  const size_t open = text.find('[');
  if (open == 0 || open == std::string::npos) {
    const bool is_bool = absl::StrContains(text, "true") || absl::StrContains(text, "false");
    const bool is_float = text.find_first_of(".en") != std::string::npos;
    array.type = is_bool ? kBool : is_float ? float_type : kI32;
    ParseNested(text, 0, array);
  } else {
    const std::string head = text.substr(0, open);
    const size_t end = text.find(']') + 1;
    const std::string body = TypeNamed(head) ? text.substr(end) : "{" + head + "}";
    array.type = TypeNamed(head).value_or(float_type);
    array.dims = ParseDims(text.substr(open, end - open)).value();
    literal.has_values = !body.empty();
    if (body == "{rand}" || body == "{pos}") {
      array.values = RandomValues(Count(array.dims), body == "{pos}", seed);
    } else if (literal.has_values) {
      for (const std::string& item : ParseList(body)) array.values.push_back(ParseNumber(item));
    }
  }
  array = Rounded(std::move(array));
  return literal;
}

std::optional<Dims> ParseDims(const std::string& text) {
  if (text == "[*]") return std::nullopt;
  Dims dims;
  for (const std::string& item : ParseList(text))
    dims.push_back(item == "?" ? -1 : std::stoll(item));
  return dims;
}

std::vector<std::string> ParseList(const std::string& text) {
  return SplitOutside(text.substr(1, text.size() - 2), ",");
}

std::optional<Type> TypeNamed(const std::string& name) {
  for (const auto& [spelling, type] : kTypeNames) {
    if (name == spelling) return type;
  }
  return std::nullopt;
}

std::string TypeName(Type type) {
  for (const auto& [spelling, known] : kTypeNames) {
    if (known == type) return spelling;
  }
  return "type" + std::to_string(type);
}

}  // namespace graphfold::test
