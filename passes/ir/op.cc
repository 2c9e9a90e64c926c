#include "passes/ir/op.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace graphfold {
namespace {

// Past any real node, and small enough that counts can be added up.
constexpr int64_t kMostTensors = 1 << 24;

struct Row {
  const char* name;
  bool stateful;
  const char* inputs;
  const char* outputs;
  const char* attrs;
};

constexpr Row kRows[] = {
#define GF_OP(name, stateful, inputs, outputs, attrs) {#name, stateful, inputs, outputs, attrs},
#include "passes/ir/op_table.inc"
#undef GF_OP
};

using Halves = std::pair<absl::string_view, absl::string_view>;

bool IsOneTensor(const ArgDef& arg) {
  return arg.number_attr.empty() && arg.type_list_attr.empty();
}

std::vector<ArgDef> ParseArgs(absl::string_view column) {
  std::vector<ArgDef> args;
  for (const absl::string_view item : absl::StrSplit(column, ' ', absl::SkipEmpty())) {
    auto [name, type] = Halves(absl::StrSplit(item, ':'));
    ArgDef& arg = args.emplace_back();
    arg.name = name;
    arg.is_ref = absl::ConsumePrefix(&type, "&");
    if (absl::StrContains(type, '*'))
      std::tie(arg.number_attr, type) = Halves(absl::StrSplit(type, '*'));
    if (int number = 0; absl::SimpleAtoi(type, &number)) {
      arg.type = static_cast<DType>(number);
    } else if (absl::ConsumePrefix(&type, "[")) {
      arg.type_list_attr = absl::StripSuffix(type, "]");
    } else {
      arg.type_attr = type;
    }
  }
  return args;
}

std::vector<AttrDef> ParseAttrs(absl::string_view column) {
  std::vector<AttrDef> attrs;
  for (const absl::string_view item : absl::StrSplit(column, ' ', absl::SkipEmpty())) {
    const auto [head, hex] = Halves(absl::StrSplit(item, '='));
    const auto [name, type] = Halves(absl::StrSplit(head, ':'));
    AttrDef& attr = attrs.emplace_back(AttrDef{name, type});
    if (head.size() == item.size()) continue;
    if (auto value = AttrValue::FromWire(SharedBytes(absl::HexStringToBytes(hex))); value.ok()) {
      attr.default_value = *std::move(value);
    }
  }
  return attrs;
}

}  // namespace

absl::string_view NameOf(Op op) {
  return op == Op::kNotInTable ? "" : kRows[static_cast<size_t>(op)].name;
}

OpDef OpDef::Named(absl::string_view name) {
  OpDef def;
  def.name = std::string(name);
  const Row* row =
      std::ranges::partition_point(kRows, [name](const Row& at) { return at.name < name; });
  if (row == std::end(kRows) || row->name != name) return def;
  def.op = static_cast<Op>(row - std::begin(kRows));
  def.stateful = row->stateful;
  def.inputs = ParseArgs(row->inputs);
  def.outputs = ParseArgs(row->outputs);
  def.attrs = ParseAttrs(row->attrs);
  def.has_lists = !std::ranges::all_of(def.inputs, IsOneTensor) ||
                  !std::ranges::all_of(def.outputs, IsOneTensor);
  if (def.has_lists || def.outputs.empty() || def.outputs[0].type_attr.empty()) return def;
  for (std::vector<ArgDef>* args : {&def.inputs, &def.outputs}) {
    for (ArgDef& arg : *args) arg.is_typed_as_output = arg.type_attr == def.outputs[0].type_attr;
  }
  return def;
}

const AttrValue* OpDef::AttrOrDefault(absl::Span<const Attr> given, absl::string_view attr) const {
  if (const AttrValue* value = FindAttr(given, attr)) return value;
  for (const AttrDef& def : attrs) {
    if (def.name == attr) return def.default_value ? &*def.default_value : nullptr;
  }
  return nullptr;
}

std::optional<int> OpDef::TensorCount(const ArgDef& arg, absl::Span<const Attr> given) const {
  if (IsOneTensor(arg)) return 1;
  const bool is_list = arg.number_attr.empty();
  const AttrValue* value = AttrOrDefault(given, is_list ? arg.type_list_attr : arg.number_attr);
  if (value == nullptr) return std::nullopt;
  const int64_t count = is_list ? std::ssize(value->AsTypes()) : value->AsInt().value_or(-1);
  if (count < 0 || count > kMostTensors) return std::nullopt;
  return count;
}

std::optional<int> OpDef::CountWithLists(absl::Span<const ArgDef> args,
                                         absl::Span<const Attr> given) const {
  if (op == Op::kNotInTable) return std::nullopt;
  int total = 0;
  for (const ArgDef& arg : args) {
    const std::optional<int> count = IsOneTensor(arg) ? 1 : TensorCount(arg, given);
    if (!count) return std::nullopt;
    total += *count;
  }
  return total;
}

}  // namespace graphfold
