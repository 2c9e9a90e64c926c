#include "passes/ir/node.h"

#include <utility>

namespace graphfold {
namespace {

// The one of `args` that the tensor `port` belongs to, and its place in it.
std::pair<const ArgDef*, int> ArgAt(const Node& node, absl::Span<const ArgDef> args, int port) {
  if (!node.def().has_lists) return {port < std::ssize(args) ? &args[port] : nullptr, 0};
  for (const ArgDef& arg : args) {
    const std::optional<int> count = node.def().TensorCount(arg, node.attrs());
    if (!count) break;
    if (port < *count) return {&arg, port};
    port -= *count;
  }
  return {nullptr, 0};
}

bool IsRefAt(const Node& node, absl::Span<const ArgDef> args, int port) {
  const ArgDef* arg = ArgAt(node, args, port).first;
  return arg != nullptr && arg->is_ref;
}

template <typename Result>
Result Read(const AttrValue* value, Result (AttrValue::*as)() const) {
  return value == nullptr ? Result() : (value->*as)();
}

}  // namespace

constinit const Node::Extras Node::kNoExtras;

Node::Extras& Node::EditExtras() {
  if (extras_ == nullptr) extras_ = std::make_unique<Extras>();
  return *extras_;
}

void Node::RememberOutputType() {
  output_type_ = 0;
  if (def_->outputs.empty() || !def_->outputs[0].is_typed_as_output) return;
  const auto number = static_cast<int32_t>(output_type());
  if (std::in_range<uint8_t>(number)) output_type_ = number;
}

DType Node::TypeAt(absl::Span<const ArgDef> args, int port) const {
  if (output_type_ != 0 && port < std::ssize(args) && args[port].is_typed_as_output)
    return static_cast<DType>(output_type_);
  const auto [arg, index] = ArgAt(*this, args, port);
  if (arg == nullptr) return DType::kInvalid;
  if (!arg->type_list_attr.empty()) return attr(arg->type_list_attr)->AsTypes()[index];
  if (arg->type_attr.empty()) return arg->type;
  return Read(attr(arg->type_attr), &AttrValue::AsTypeOrInvalid);
}

Node Node::DetachedCopy() const {
  Node copy;
  copy.op_ = op_;
  copy.def_ = def_;
  copy.attrs_ = attrs_;
  copy.inputs_.resize(inputs_.size());
  return copy;
}

bool Node::later_outputs_used() const {
  return requested_ports_ > 1 || std::ranges::any_of(uses_, [](const Link& use) {
           return use.node->input(use.slot).port != 0;
         });
}

bool Node::has_side_effects() const {
  return def_->stateful || std::ranges::any_of(def_->inputs, &ArgDef::is_ref);
}

std::optional<int64_t> Node::IntAttr(absl::string_view name) const {
  return Read(attr(name), &AttrValue::AsInt);
}

std::optional<float> Node::FloatAttr(absl::string_view name) const {
  return Read(attr(name), &AttrValue::AsFloat);
}

std::optional<bool> Node::BoolAttr(absl::string_view name) const {
  return Read(attr(name), &AttrValue::AsBool);
}

std::optional<absl::string_view> Node::StringAttr(absl::string_view name) const {
  return Read(attr(name), &AttrValue::AsString);
}

std::optional<DType> Node::TypeAttr(absl::string_view name) const {
  return Read(attr(name), &AttrValue::AsType);
}

absl::Span<const int64_t> Node::IntsAttr(absl::string_view name) const {
  return Read(attr(name), &AttrValue::AsInts);
}

DType Node::output_type(int port) const { return TypeAt(def_->outputs, port); }
DType Node::input_type(int slot) const { return TypeAt(def_->inputs, slot); }
bool Node::output_is_ref(int port) const { return IsRefAt(*this, def_->outputs, port); }
bool Node::input_is_ref(int slot) const { return IsRefAt(*this, def_->inputs, slot); }

}  // namespace graphfold
