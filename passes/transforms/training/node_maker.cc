#include "passes/transforms/training/node_maker.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace graphfold {

const Node& NodeMaker::Add(absl::string_view name, Operation operation) const {
  return rewriter_.Add(InScope(scope_, name), std::move(operation), device_);
}

Value NodeMaker::Apply(Op op, absl::string_view name, std::vector<Value> inputs) const {
  return Add(name, Typed(op, dtype_, std::move(inputs))).output();
}

Value NodeMaker::Scalar(absl::string_view name, double value) const {
  return Add(name, Constant(Tensor::OfDoubles(dtype_, {}, {value}))).output();
}

Value NodeMaker::Ints(absl::string_view name, absl::Span<const int64_t> values) const {
  const Shape shape = {static_cast<int64_t>(values.size())};
  return Add(name, Constant(Tensor::OfInts(DType::kInt32, shape, values))).output();
}

Value NodeMaker::Reshape(absl::string_view name, Value input, const Shape& shape) const {
  Operation reshape = Typed(Op::kReshape, dtype_, {input, Ints(InScope(name, "shape"), shape)});
  reshape.attrs.push_back({"Tshape", AttrValue::Type(DType::kInt32)});
  return Add(name, std::move(reshape)).output();
}

Value NodeMaker::Shaped(absl::string_view name, Value vector, const Shape& shape) const {
  return shape.size() == 1 ? vector : Reshape(InScope(name, "shaped"), vector, shape);
}

Value NodeMaker::Reduce(Op op, absl::string_view name, Value input, Value axes,
                        bool keep_dims) const {
  Operation reduction = Typed(op, dtype_, {input, axes});
  reduction.attrs.push_back({"Tidx", AttrValue::Type(DType::kInt32)});
  reduction.attrs.push_back({"keep_dims", AttrValue::Bool(keep_dims)});
  return Add(name, std::move(reduction)).output();
}

Value NodeMaker::Cast(absl::string_view name, Value input, DType from, DType to) const {
  if (from == to) return input;
  Attrs types = {{"DstT", AttrValue::Type(to)}, {"SrcT", AttrValue::Type(from)}};
  return Add(name, {Op::kCast, {input}, std::move(types)}).output();
}

absl::string_view ScopeOf(absl::string_view name) {
  const size_t slash = name.rfind('/');
  return name.substr(0, slash == absl::string_view::npos ? 0 : slash);
}

std::string InScope(absl::string_view scope, absl::string_view name) {
  return absl::StrCat(scope, scope.empty() ? "" : "/", name);
}

}  // namespace graphfold
