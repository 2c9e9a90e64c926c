#include "tests/support/graph_def.h"

#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/support/graph_text.h"
#include "tests/support/naive_ops.h"

namespace graphfold::test {
namespace {

std::string ShapeText(const tf::TensorShapeProto& shape) {
  if (shape.unknown_rank()) return "[*]";
  std::vector<std::string> sizes;
  for (const auto& dim : shape.dim())
    sizes.push_back(dim.size() < 0 ? "?" : absl::StrCat(dim.size()));
  return "[" + absl::StrJoin(sizes, ",") + "]";
}

std::string TensorText(const tf::TensorProto& tensor) {
  const auto type = static_cast<Type>(tensor.dtype());
  std::string text = TypeName(type) + ShapeText(tensor.tensor_shape());
  int64_t count = 1;
  for (const auto& dim : tensor.tensor_shape().dim()) count *= dim.size();
  if (count > 8 || Width(type) == 0) return text;
  return text + "{" + absl::StrJoin(Decode(tensor).values, ",") + "}";
}

void PrintNode(const tf::NodeDef& node, std::string& out) {
  absl::StrAppend(&out, "  ", node.name(), " = ", node.op(), "(", absl::StrJoin(node.input(), ", "),
                  ")");
  std::map<std::string, std::string> sorted;
  for (const auto& [key, value] : node.attr()) sorted[key] = AttrText(value);
  for (const auto& [key, text] : sorted) absl::StrAppend(&out, " ", key, "=", text);
  absl::StrAppend(&out, node.device().empty() ? "" : " @", node.device(), "\n");
}

void AddToList(const tf::AttrValue& item, tf::AttrValue::ListValue& list) {
  if (item.has_s()) list.add_s(item.s());
  if (item.has_i()) list.add_i(item.i());
  if (item.has_f()) list.add_f(item.f());
  if (item.has_b()) list.add_b(item.b());
  if (item.has_type()) list.add_type(item.type());
  if (item.has_shape()) *list.add_shape() = item.shape();
  if (item.has_tensor()) *list.add_tensor() = item.tensor();
  if (item.has_func()) *list.add_func() = item.func();
}

}  // namespace

tf::GraphDef ParseGraphDef(const std::string& bytes) {
  tf::GraphDef graph;
  Require(graph.ParseFromString(bytes), "the bytes are no GraphDef");
  return graph;
}

tf::AttrValue ParseAttrValue(const std::string& key, const std::string& text) {
  tf::AttrValue value;
  int64_t integer = 0;
  float real = 0;
  if (text.front() == '"') {
    value.set_s(text.substr(1, text.size() - 2));
  } else if (text.front() == '[') {
    tf::AttrValue::ListValue& list = *value.mutable_list();
    for (const std::string& item : ParseList(text)) AddToList(ParseAttrValue(key, item), list);
  } else if (text.front() == '&') {
    value.mutable_func()->set_name(text.substr(1));
  } else if (text == "true" || text == "false") {
    value.set_b(text == "true");
  } else if (const std::optional<Type> type = TypeNamed(text)) {
    value.set_type(static_cast<tf::DataType>(*type));
  } else if (absl::StartsWith(text, "shape[")) {
    const std::optional<Dims> dims = ParseDims(text.substr(5));
    value.mutable_shape()->set_unknown_rank(!dims);
    for (const int64_t size : dims.value_or(Dims()))
      value.mutable_shape()->add_dim()->set_size(size);
  } else if (absl::StrContains(text, '[')) {
    *value.mutable_tensor() = Encode(ParseLiteral(text, kF32, key).array);
  } else if (!IsOneOf(key, "epsilon variance_epsilon alpha exponential_avg_factor min max") &&
             absl::SimpleAtoi(text, &integer)) {
    value.set_i(integer);
  } else if (absl::SimpleAtof(text, &real)) {
    value.set_f(real);
  } else {
    value.set_s(text);
  }
  return value;
}

std::string AttrText(const tf::AttrValue& value) {
  if (value.has_s()) return value.s();
  if (value.has_i()) return absl::StrCat(value.i());
  if (value.has_f()) return absl::StrCat(value.f());
  if (value.has_b()) return value.b() ? "true" : "false";
  if (value.has_type()) return TypeName(static_cast<Type>(value.type()));
  if (value.has_shape()) return "shape" + ShapeText(value.shape());
  if (value.has_tensor()) return TensorText(value.tensor());
  if (value.has_func()) return "&" + value.func().name();
  if (value.has_placeholder()) return "$" + value.placeholder();
  const tf::AttrValue::ListValue& list = value.list();
  std::vector<std::string> items(list.s().begin(), list.s().end());
  for (const int64_t item : list.i()) items.push_back(absl::StrCat(item));
  for (const float item : list.f()) items.push_back(absl::StrCat(item));
  for (const bool item : list.b()) items.emplace_back(item ? "true" : "false");
  for (const int item : list.type()) items.push_back(TypeName(static_cast<Type>(item)));
  for (const auto& item : list.shape()) items.push_back("shape" + ShapeText(item));
  for (const auto& item : list.tensor()) items.push_back(TensorText(item));
  for (const auto& item : list.func()) items.push_back("&" + item.name());
  return "[" + absl::StrJoin(items, ",") + "]";
}

std::string PrintGraph(const tf::GraphDef& graph) {
  std::string out;
  for (const tf::NodeDef& node : graph.node()) PrintNode(node, out);
  for (const tf::FunctionDef& function : graph.library().function()) {
    absl::StrAppend(&out, "function ", function.signature().name(), "\n");
    for (const tf::NodeDef& node : function.node_def()) PrintNode(node, out);
  }
  return out;
}

Array Decode(const tf::TensorProto& tensor) {
  Array array{static_cast<Type>(tensor.dtype())};
  for (const auto& dim : tensor.tensor_shape().dim()) array.dims.push_back(dim.size());
  std::vector<double>& values = array.values;
  const size_t count = Count(array.dims);
  const size_t width = Width(array.type);
  if (const std::string& content = tensor.tensor_content(); !content.empty() && width > 0) {
    Require(content.size() == count * width, "a tensor's bytes do not fill its shape");
    for (size_t i = 0; i < count; ++i) {
      uint64_t bits = 0;
      std::memcpy(&bits, content.data() + i * width, width);
      values.push_back(FromBits(array.type, bits));
    }
    return array;
  }
  const auto take = [&](const auto& list) { values.assign(list.begin(), list.end()); };
  if (array.type == kF16 || array.type == kBf16) {
    for (const int bits : tensor.half_val()) values.push_back(FromBits(array.type, bits));
  }
  if (array.type == kF32) take(tensor.float_val());
  if (array.type == kF64) take(tensor.double_val());
  if (array.type == kI64) take(tensor.int64_val());
  if (array.type == kU32) take(tensor.uint32_val());
  if (array.type == kU64) take(tensor.uint64_val());
  if (array.type == kBool) take(tensor.bool_val());
  if (values.empty()) take(tensor.int_val());
  values.resize(count, values.empty() ? 0 : values.back());
  return array;
}

tf::TensorProto Encode(const Array& array) {
  tf::TensorProto tensor;
  tensor.set_dtype(static_cast<tf::DataType>(array.type));
  tf::TensorShapeProto& shape = *tensor.mutable_tensor_shape();
  for (const int64_t size : array.dims) shape.add_dim()->set_size(size);
  const bool as_bytes = array.rank() > 0 && std::ssize(array.values) >= Count(array.dims);
  for (const double value : array.values) {
    const uint64_t bits = ToBits(array.type, value);
    if (array.type == kString) {
      tensor.add_string_val(absl::StrCat(value));
    } else if (as_bytes) {
      tensor.mutable_tensor_content()->append(reinterpret_cast<const char*>(&bits),
                                              Width(array.type));
    } else if (array.type == kF16 || array.type == kBf16) {
      tensor.add_half_val(static_cast<int32_t>(bits));
    } else if (array.type == kF32) {
      tensor.add_float_val(static_cast<float>(value));
    } else if (array.type == kF64) {
      tensor.add_double_val(value);
    } else if (array.type == kI64) {
      tensor.add_int64_val(static_cast<int64_t>(bits));
    } else if (array.type == kU32) {
      tensor.add_uint32_val(bits);
    } else if (array.type == kU64) {
      tensor.add_uint64_val(bits);
    } else if (array.type == kBool) {
      tensor.add_bool_val(bits != 0);
    } else {
      tensor.add_int_val(static_cast<int32_t>(bits));
    }
  }
  return tensor;
}

std::vector<std::string> OutputNames(const std::string& op, const tf::FunctionDefLibrary& library) {
  if (const tf::FunctionDef* function = FindFunction(library, op)) {
    std::vector<std::string> names;
    for (const auto& result : function->signature().output_arg()) names.push_back(result.name());
    return names;
  }
  if (absl::StartsWith(op, "FusedBatchNorm")) {
    return {"y",
            "batch_mean",
            "batch_variance",
            "reserve_space_1",
            "reserve_space_2",
            "reserve_space_3"};
  }
  if (op == "Switch") return {"output_false", "output_true"};
  if (op == "Merge") return {"output", "value_index"};
  if (op == "MatMul") return {"product"};
  if (op == "AddN") return {"sum"};
  if (op == "ReadVariableOp") return {"value"};
  if (IsOneOf(op, "Relu Relu6 Elu LeakyRelu")) return {"activations"};
  if (IsOneOf(op, "Neg Abs Sqrt Rsqrt Square Exp Log Tanh Sigmoid Cast Transpose LogicalNot")) {
    return {"y"};
  }
  if (IsOneOf(op,
              "Add AddV2 Sub Mul RealDiv Pow Maximum Minimum SquaredDifference Less LessEqual "
              "Greater GreaterEqual Equal NotEqual LogicalAnd LogicalOr")) {
    return {"z"};
  }
  return {"output"};
}

const tf::FunctionDef* FindFunction(const tf::FunctionDefLibrary& library,
                                    const std::string& name) {
  for (const tf::FunctionDef& function : library.function()) {
    if (function.signature().name() == name) return &function;
  }
  return nullptr;
}

}  // namespace graphfold::test
