#include "passes/io/graph_def/node_def.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "graphfold/tf/graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/text.h"
#include "passes/ir/tensor_name.h"
#include "passes/ir/wire.h"

namespace graphfold {
namespace {

using tf::NodeDef;

// The fields of an entry in a protobuf map.
constexpr uint32_t kKeyField = 1;
constexpr uint32_t kValueField = 2;
// Long attributes seldom repeat, nor do the values of Consts.
constexpr size_t kLongestSharedAttr = 64;
constexpr absl::string_view kValueAttr = "value";
constexpr absl::string_view kStartOfValueAttr = "\n\x05value";
// Up to this many attributes, comparing each pair is quicker than hashing.
constexpr size_t kFewAttrs = 16;

// Of entries with one key, a protobuf map keeps the last.
void DropOverridden(Attrs& attrs) {
  const auto is_first = [&](const Attr& attr) { return FindAttr(attrs, attr.name) == &attr.value; };
  if (attrs.size() <= kFewAttrs && std::ranges::all_of(attrs, is_first)) return;
  absl::flat_hash_set<absl::string_view> seen;
  std::ranges::reverse(attrs);
  EraseAttrsIf(attrs, [&](const Attr& attr) { return !seen.insert(attr.name).second; });
  std::ranges::reverse(attrs);
}

size_t EntrySize(const Attr& attr, size_t value_size) {
  return FieldSize(attr.name.size()) + FieldSize(value_size);
}

// `for_each_input(visit)` calls `visit` with the text of each input.
template <typename ForEachInput>
void AppendNode(uint32_t field_number, const Node& node, ForEachInput for_each_input, Rope& out,
                GrowthMeter& meter) {
  const auto for_each_text_field = [&](auto visit) {
    visit(NodeDef::kNameFieldNumber, node.name());
    visit(NodeDef::kOpFieldNumber, node.op_name());
    for_each_input([&](absl::string_view input) { visit(NodeDef::kInputFieldNumber, input); });
    if (!node.device().empty()) visit(NodeDef::kDeviceFieldNumber, node.device());
  };
  size_t head_size = 0;
  for_each_text_field(
      [&](uint32_t, absl::string_view text) { head_size += FieldSize(text.size()); });
  size_t size = head_size + node.other_fields().size();
  absl::InlinedVector<size_t, kFewAttrs> value_sizes;
  for (const Attr& attr : node.attrs()) {
    value_sizes.push_back(attr.value.WireSize());
    size += FieldSize(EntrySize(attr, value_sizes.back()));
  }
  // All but the weights is copied, and a long name once for each of its readers.
  meter.Charge(size - (node.value() == nullptr ? 0 : node.value()->stored_bytes()));

  WireWriter head(out.Extend(VarintFieldSize(size) + head_size));
  head.Header(field_number, size);
  for_each_text_field([&](uint32_t number, absl::string_view text) { head.Bytes(number, text); });
  for (size_t i = 0; i < value_sizes.size(); ++i) {
    const Attr& attr = node.attrs()[i];
    const size_t entry_size = EntrySize(attr, value_sizes[i]);
    WireWriter entry(out.Extend(FieldSize(entry_size) - value_sizes[i]));
    entry.Header(NodeDef::kAttrFieldNumber, entry_size);
    entry.Bytes(kKeyField, attr.name);
    entry.Header(kValueField, value_sizes[i]);
    attr.value.AppendWire(out);
  }
  out.AppendCopy(node.other_fields());
}

}  // namespace

absl::StatusOr<Attr> NodeDefReader::DecodeAttr(absl::string_view entry) const {
  absl::string_view name;
  absl::InlinedVector<absl::string_view, 1> values;
  WireReader reader(entry);
  // Protobuf checks a key even if another overrides it.
  bool keys_are_text = true;
  while (reader.Next()) {
    if (reader.IsBytes(kKeyField)) {
      // Every Const has this one, so that one copy of it stays in the cache.
      const bool is_value = reader.bytes() == kValueAttr;
      name = is_value ? kValueAttr : reader.bytes();
      keys_are_text &= is_value || IsUtf8(name);
    }
    if (reader.IsBytes(kValueField)) values.push_back(reader.bytes());
  }
  if (!reader.ok() || !keys_are_text) return InvalidArgument("an attribute is damaged");
  GF_ASSIGN_OR_RETURN(const SharedBytes wire, Merged(buffer_, values));
  absl::StatusOr<AttrValue> value = AttrValue::FromWire(wire);
  if (!value.ok()) return WithContext(value.status(), "attribute " + Quoted(name));
  return Attr{name, *std::move(value)};
}

absl::Status NodeDefReader::ReadAttr(absl::string_view entry, Attrs& attrs) {
  const bool shared =
      entry.size() <= kLongestSharedAttr && !absl::StartsWith(entry, kStartOfValueAttr);
  if (const auto known = shared ? decoded_.find(entry) : decoded_.end(); known != decoded_.end()) {
    attrs.push_back(known->second);
    return absl::OkStatus();
  }
  GF_ASSIGN_OR_RETURN(Attr attr, DecodeAttr(entry));
  if (shared) decoded_.emplace(entry, attr);
  attrs.push_back(std::move(attr));
  return absl::OkStatus();
}

absl::Status NodeDefReader::Read(absl::string_view node_def, StoredNode& node) {
  node.name = {};
  node.op = {};
  node.device = {};
  node.inputs.clear();
  node.attrs.clear();
  node.other_fields.clear();
  absl::Status status;
  WireReader reader(node_def);
  const auto text = [&] {
    if (!IsUtf8(reader.bytes()))
      status.Update(InvalidArgument("its name, op or device is not UTF-8"));
    return reader.bytes();
  };
  while (reader.Next()) {
    if (reader.IsBytes(NodeDef::kAttrFieldNumber)) {
      status.Update(ReadAttr(reader.bytes(), node.attrs));
    } else if (reader.IsBytes(NodeDef::kInputFieldNumber)) {
      node.inputs.push_back(reader.bytes());
    } else if (reader.IsBytes(NodeDef::kNameFieldNumber)) {
      node.name = text();
    } else if (reader.IsBytes(NodeDef::kOpFieldNumber)) {
      node.op = text();
    } else if (reader.IsBytes(NodeDef::kDeviceFieldNumber)) {
      node.device = text();
    } else {
      absl::StrAppend(&node.other_fields, reader.field());
    }
  }
  if (!reader.ok() ||
      (!node.other_fields.empty() && !NodeDef().ParseFromString(node.other_fields))) {
    return InvalidArgument("a node is damaged");
  }
  if (node.name.empty() || node.op.empty()) return InvalidArgument("a node has no name or no op");
  DropOverridden(node.attrs);
  return status.ok() ? status : WithContext(status, "node " + Quoted(node.name));
}

void AppendNodeDef(const Node& node, Rope& out, GrowthMeter& meter) {
  const auto for_each_input = [&node](auto visit) {
    const auto spell = [&](const Node& source, int port) {
      if (port == 0) return visit(source.name());
      visit(Spell(TensorName{source.name(), port}));
    };
    for (const Input& data : node.inputs()) spell(*data.node, data.port);
    for (const Link& control : node.controls()) spell(*control.node, TensorName::kControlPort);
  };
  AppendNode(tf::GraphDef::kNodeFieldNumber, node, for_each_input, out, meter);
}

void AppendFunctionNodeDef(const Node& node, absl::Span<const std::string> inputs, Rope& out,
                           GrowthMeter& meter) {
  const auto for_each_input = [inputs](auto visit) { std::ranges::for_each(inputs, visit); };
  AppendNode(tf::FunctionDef::kNodeDefFieldNumber, node, for_each_input, out, meter);
}

}  // namespace graphfold
