#include "passes/io/graph_def/function_signature.h"

#include <algorithm>
#include <memory>
#include <string>

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/ir/wire.h"

namespace graphfold {
namespace {

// Past any real list of arguments.
constexpr int64_t kLongestList = 1 << 16;

}  // namespace

const tf::FunctionDef& HeadOf(Function& function) {
  if (function.head != nullptr) return *function.head;
  std::string fields;
  for (WireReader reader(function.def.view()); reader.Next();) {
    if (!reader.IsBytes(tf::FunctionDef::kNodeDefFieldNumber)) {
      absl::StrAppend(&fields, reader.field());
    }
  }
  auto head = std::make_shared<tf::FunctionDef>();
  // The whole function parsed when the library was read.
  head->ParseFromString(fields);
  function.head = head;
  return *head;
}

absl::StatusOr<AttrValue> Binding::Find(absl::string_view name) const {
  if (const AttrValue* value = FindAttr(given_, name)) return *value;
  for (const tf::OpDef::AttrDef& attr : signature_.attr()) {
    if (attr.name() == name && attr.has_default_value()) {
      return AttrValue::FromProto(attr.default_value());
    }
  }
  return InvalidArgument("the call gives no attribute ", Quoted(name));
}

absl::StatusOr<std::vector<DType>> Binding::TypesOf(const tf::OpDef::ArgDef& arg) const {
  if (!arg.type_list_attr().empty()) {
    GF_ASSIGN_OR_RETURN(const AttrValue list, Find(arg.type_list_attr()));
    return std::vector<DType>(list.AsTypes().begin(), list.AsTypes().end());
  }
  auto dtype = static_cast<DType>(arg.type());
  if (!arg.type_attr().empty()) {
    GF_ASSIGN_OR_RETURN(const AttrValue type, Find(arg.type_attr()));
    dtype = type.AsType().value_or(DType::kInvalid);
  }
  int64_t count = 1;
  if (!arg.number_attr().empty()) {
    GF_ASSIGN_OR_RETURN(const AttrValue number, Find(arg.number_attr()));
    count = number.AsInt().value_or(-1);
  }
  if (dtype == DType::kInvalid || arg.is_ref() || count < 0 || count > kLongestList) {
    return InvalidArgument("the type of ", Quoted(arg.name()), " is not valid");
  }
  return std::vector<DType>(count, dtype);
}

absl::StatusOr<AttrValue> Binding::Substituted(const AttrValue& value) const {
  if (const auto name = value.AsPlaceholder()) return Find(*name);
  if (value.functions().empty() || signature_.attr().empty()) return value;
  tf::AttrValue proto;
  value.ToProto(&proto);
  std::vector<tf::AttrValue*> pending = {&proto};
  const auto enter = [&](tf::NameAttrList& call) {
    for (auto& [name, attr] : *call.mutable_attr()) pending.push_back(&attr);
  };
  while (!pending.empty()) {
    tf::AttrValue& part = *pending.back();
    pending.pop_back();
    if (part.value_case() == tf::AttrValue::kPlaceholder) {
      GF_ASSIGN_OR_RETURN(const AttrValue bound, Find(part.placeholder()));
      bound.ToProto(&part);
    } else if (part.has_func()) {
      enter(*part.mutable_func());
    } else if (part.has_list()) {
      std::ranges::for_each(*part.mutable_list()->mutable_func(), enter);
    }
  }
  return AttrValue::FromProto(proto);
}

std::vector<NamedOutput> NamedOutputsOf(const Node& node, const Library& library) {
  std::vector<NamedOutput> outputs;
  const auto add = [&outputs](absl::string_view name, int count) {
    const int first = outputs.empty() ? 0 : outputs.back().first_port + outputs.back().count;
    outputs.push_back({name, first, count});
  };
  for (const ArgDef& arg : node.def().outputs) {
    const std::optional<int> count = node.def().TensorCount(arg, node.attrs());
    if (!count || *count > kLongestList) return {};
    add(arg.name, *count);
  }
  Function* callee = node.op() == Op::kNotInTable ? library.Find(node.op_name()) : nullptr;
  if (callee == nullptr) return outputs;
  const tf::OpDef& signature = HeadOf(*callee).signature();
  for (const tf::OpDef::ArgDef& arg : signature.output_arg()) {
    const absl::StatusOr<std::vector<DType>> types = Binding(signature, node.attrs()).TypesOf(arg);
    if (!types.ok()) return {};
    add(arg.name(), static_cast<int>(types->size()));
  }
  return outputs;
}

}  // namespace graphfold
