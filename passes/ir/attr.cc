#include "passes/ir/attr.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "graphfold/tf/graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/ir/shape_proto.h"
#include "passes/ir/wire.h"

namespace graphfold {
namespace {

struct List {
  std::vector<int64_t> ints;
  std::vector<std::string> strings;
  std::vector<DType> types;
  // Also of a value that is one function.
  std::vector<std::string> functions;
  size_t callees = 0;
};

struct Placeholder {
  std::string name;
};

// The depth is bounded by protobuf's own limit on nesting.
// NOLINTNEXTLINE(misc-no-recursion)
void CollectFunctions(const tf::AttrValue& value, std::vector<std::string>& names) {
  std::vector<const tf::NameAttrList*> functions;
  if (value.has_func()) functions.push_back(&value.func());
  for (const tf::NameAttrList& function : value.list().func()) functions.push_back(&function);
  for (const tf::NameAttrList* function : functions) names.push_back(function->name());
  const auto outermost = static_cast<std::ptrdiff_t>(names.size());
  for (const tf::NameAttrList* function : functions) {
    for (const auto& [name, attr] : function->attr()) CollectFunctions(attr, names);
  }
  std::sort(names.begin() + outermost, names.end());  // A map has no order.
}

List DecodeList(const tf::AttrValue& proto) {
  List list;
  list.ints.assign(proto.list().i().begin(), proto.list().i().end());
  list.strings.assign(proto.list().s().begin(), proto.list().s().end());
  for (const int type : proto.list().type()) list.types.push_back(static_cast<DType>(type));
  CollectFunctions(proto, list.functions);
  list.callees = proto.has_func() ? 1 : proto.list().func_size();
  return list;
}

}  // namespace

struct AttrValue::Rep {
  Rep() = default;
  explicit Rep(StoredTensor&& tensor, std::string other_fields = {})
      : value(std::move(tensor)), wire(std::move(other_fields)) {}

  template <typename T>
  const T* As() const {
    return std::get_if<T>(&value);
  }
  template <typename T, typename Result = T>
  std::optional<Result> Copy() const {
    const T* held = As<T>();
    return held == nullptr ? std::nullopt : std::optional<Result>(*held);
  }
  template <typename T>
  absl::Span<const T> Items(std::vector<T> List::*items) const {
    const List* list = As<List>();
    return list == nullptr ? absl::Span<const T>() : absl::Span<const T>(list->*items);
  }

  std::variant<List, int64_t, float, bool, std::string, DType, PartialShape, Placeholder,
               StoredTensor>
      value;
  // For a tensor, only the fields beside it that we do not know.
  std::string wire;
};

AttrValue AttrValue::Decode(const tf::AttrValue& proto, std::string wire) {
  auto rep = std::make_shared<Rep>();
  rep->wire = std::move(wire);
  switch (proto.value_case()) {
    case tf::AttrValue::kI:
      rep->value = proto.i();
      break;
    case tf::AttrValue::kF:
      rep->value = proto.f();
      break;
    case tf::AttrValue::kB:
      rep->value = proto.b();
      break;
    case tf::AttrValue::kS:
      rep->value = proto.s();
      break;
    case tf::AttrValue::kType:
      rep->value = static_cast<DType>(proto.type());
      break;
    case tf::AttrValue::kShape:
      rep->value = ShapeFromProto(proto.shape());
      break;
    case tf::AttrValue::kPlaceholder:
      rep->value = Placeholder{proto.placeholder()};
      break;
    default:
      rep->value = DecodeList(proto);
  }
  return AttrValue(std::move(rep));
}

AttrValue AttrValue::Encode(const tf::AttrValue& proto) {
  return Decode(proto, SerializeDeterministically(proto));
}

AttrValue AttrValue::Int(int64_t value) {
  tf::AttrValue proto;
  proto.set_i(value);
  return Encode(proto);
}

AttrValue AttrValue::Float(float value) {
  tf::AttrValue proto;
  proto.set_f(value);
  return Encode(proto);
}

AttrValue AttrValue::Bool(bool value) {
  tf::AttrValue proto;
  proto.set_b(value);
  return Encode(proto);
}

AttrValue AttrValue::String(absl::string_view value) {
  tf::AttrValue proto;
  proto.set_s(value.data(), value.size());
  return Encode(proto);
}

AttrValue AttrValue::Type(DType value) {
  const auto encode = [](int type) {
    tf::AttrValue proto;
    proto.set_type(static_cast<tf::DataType>(type));
    return Encode(proto);
  };
  // Nearly every new node has one.
  static const std::vector<AttrValue> common = [&] {
    std::vector<AttrValue> values;
    for (int type = 0; type <= static_cast<int>(DType::kUint64); ++type)
      values.push_back(encode(type));
    return values;
  }();
  const auto index = static_cast<size_t>(value);
  if (index >= common.size()) return encode(static_cast<int>(value));
  // Without an owner, or all threads would contend for one reference count.
  return AttrValue({std::shared_ptr<const Rep>(), common[index].rep_.get()});
}

AttrValue AttrValue::OfShape(const PartialShape& value) {
  tf::AttrValue proto;
  proto.mutable_shape()->set_unknown_rank(!value);
  for (const int64_t size : value.value_or(Shape())) {
    proto.mutable_shape()->add_dim()->set_size(std::max<int64_t>(size, -1));
  }
  return Encode(proto);
}

AttrValue AttrValue::OfTensor(StoredTensor value) {
  return AttrValue(std::make_shared<const Rep>(std::move(value)));
}

AttrValue AttrValue::Ints(absl::Span<const int64_t> values) {
  tf::AttrValue proto;
  proto.mutable_list()->mutable_i()->Add(values.begin(), values.end());
  return Encode(proto);
}

AttrValue AttrValue::Strings(absl::Span<const std::string> values) {
  tf::AttrValue proto;
  proto.mutable_list()->mutable_s()->Add(values.begin(), values.end());
  return Encode(proto);
}

AttrValue AttrValue::Types(absl::Span<const DType> values) {
  tf::AttrValue proto;
  tf::AttrValue::ListValue& list = *proto.mutable_list();
  for (const DType value : values) list.add_type(static_cast<tf::DataType>(value));
  return Encode(proto);
}

absl::StatusOr<AttrValue> AttrValue::FromProto(const tf::AttrValue& proto) {
  return FromWire(SharedBytes(SerializeDeterministically(proto)));
}

absl::StatusOr<AttrValue> AttrValue::FromWire(const SharedBytes& wire) {
  WireReader reader(wire.view());
  if (reader.Next() && reader.IsBytes(tf::AttrValue::kTensorFieldNumber) &&
      reader.field().size() == wire.size()) {
    absl::StatusOr<StoredTensor> tensor = StoredTensor::FromWire(wire.Share(reader.bytes()));
    if (!tensor.ok()) return tensor.status();
    return OfTensor(*std::move(tensor));
  }
  tf::AttrValue proto;
  if (!proto.ParseFromArray(wire.data(), static_cast<int>(wire.size()))) {
    return InvalidArgument("its value is damaged");
  }
  if (!proto.has_tensor()) return Decode(proto, std::string(wire.view()));
  GF_ASSIGN_OR_RETURN(StoredTensor tensor,
                      StoredTensor::FromWire(SharedBytes(proto.tensor().SerializeAsString())));
  proto.clear_tensor();
  return AttrValue(std::make_shared<const Rep>(std::move(tensor), proto.SerializeAsString()));
}

std::optional<int64_t> AttrValue::AsInt() const { return rep_->Copy<int64_t>(); }
std::optional<float> AttrValue::AsFloat() const { return rep_->Copy<float>(); }
std::optional<bool> AttrValue::AsBool() const { return rep_->Copy<bool>(); }
std::optional<absl::string_view> AttrValue::AsString() const {
  return rep_->Copy<std::string, absl::string_view>();
}
std::optional<DType> AttrValue::AsType() const { return rep_->Copy<DType>(); }
DType AttrValue::AsTypeOrInvalid() const {
  const DType* type = rep_->As<DType>();
  return type == nullptr ? DType::kInvalid : *type;
}
const PartialShape* AttrValue::AsShape() const { return rep_->As<PartialShape>(); }
const StoredTensor* AttrValue::AsTensor() const { return rep_->As<StoredTensor>(); }
absl::Span<const int64_t> AttrValue::AsInts() const { return rep_->Items(&List::ints); }
absl::Span<const std::string> AttrValue::AsStrings() const { return rep_->Items(&List::strings); }
absl::Span<const DType> AttrValue::AsTypes() const { return rep_->Items(&List::types); }
absl::Span<const std::string> AttrValue::functions() const { return rep_->Items(&List::functions); }

absl::Span<const std::string> AttrValue::callees() const {
  const List* list = rep_->As<List>();
  return functions().first(list == nullptr ? 0 : list->callees);
}

std::optional<absl::string_view> AttrValue::AsPlaceholder() const {
  const auto* placeholder = rep_->As<Placeholder>();
  if (placeholder == nullptr) return std::nullopt;
  return placeholder->name;
}

void AttrValue::ToProto(tf::AttrValue* proto) const { proto->ParseFromString(Wire()); }

std::string AttrValue::Wire() const {
  Rope wire;
  AppendWire(wire);
  return wire.Flatten();
}

size_t AttrValue::WireSize() const {
  const StoredTensor* tensor = AsTensor();
  return rep_->wire.size() + (tensor == nullptr ? 0 : FieldSize(tensor->WireSize()));
}

void AttrValue::AppendWire(Rope& out) const {
  if (const StoredTensor* tensor = AsTensor()) {
    AppendFieldHeader(tf::AttrValue::kTensorFieldNumber, tensor->WireSize(), out);
    tensor->AppendWire(out);
  }
  out.AppendCopy(rep_->wire);
}

}  // namespace graphfold
