#include "passes/graph/node.h"

#include <utility>

namespace graphfold {
namespace {

// The output argument that `port` belongs to, and its place in it.
std::pair<const ArgDef*, int> OutputArg(const Node& node, int port) {
  for (const ArgDef& arg : node.def().outputs) {
    const std::optional<int> count = node.def().TensorCount(arg, node.attrs());
    if (!count) break;
    if (port < *count) return {&arg, port};
    port -= *count;
  }
  return {nullptr, 0};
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

DType Node::output_type(int port) const {
  const auto [arg, index] = OutputArg(*this, port);
  if (arg == nullptr) return DType::kInvalid;
  if (!arg->type_list_attr.empty()) return attr(arg->type_list_attr)->AsTypes()[index];
  return arg->type_attr.empty() ? arg->type : TypeAttr(arg->type_attr).value_or(DType::kInvalid);
}

bool Node::output_is_ref(int port) const {
  const ArgDef* arg = OutputArg(*this, port).first;
  return arg != nullptr && arg->is_ref;
}

}  // namespace graphfold
