#include <algorithm>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/ir/tensor_name.h"
#include "passes/transforms/simplify/matching.h"

namespace graphfold {
namespace {

void SetInSignatures(const Node& input, const Shape& shape, tf::MetaGraphDef& meta) {
  for (auto& [key, signature] : *meta.mutable_signature_def()) {
    for (auto& [name, info] : *signature.mutable_inputs()) {
      if (ParseTensorName(info.name()).node != input.name()) continue;
      info.clear_tensor_shape();
      tf::TensorShapeProto& listed = *info.mutable_tensor_shape();
      for (const int64_t size : shape) listed.add_dim()->set_size(size);
    }
  }
}

absl::Status SetShape(const std::string& name, Shape shape, PassContext& context) {
  GF_ASSIGN_OR_RETURN(const Value value, FindValue(context.graph(), name, "input"));
  const Node& node = *value.node;
  const std::string failure =
      absl::StrCat("cannot give ", Quoted(node.name()), " the shape ", ShapeText(shape));
  if (!HasTrait(node, kTakesFeed))
    return InvalidArgument(failure, ": it is a ", Quoted(node.op_name()), ", not a placeholder");
  const Shape declared =
      PlaceholderShape(node, context.graph()).value_or(Shape(shape.size(), kUnknownSize));
  const auto agree = [](int64_t a, int64_t b) { return a < 0 || b < 0 || a == b; };
  if (!std::ranges::equal(shape, declared, agree))
    return InvalidArgument(failure, ": the model declares ", ShapeText(declared));
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = std::max(shape[axis], declared[axis]);
  // TensorFlow holds a default to the shape too.
  const PartialShape fallback =
      node.input_count() == 0 ? std::nullopt : context.shapes().Of(node.input(0));
  if (fallback && !std::ranges::equal(shape, *fallback, agree))
    return InvalidArgument(failure, ": its default has the shape ", ShapeText(*fallback));

  context.rewriter().Begin("set_shape", node);
  context.rewriter().SetAttr(node, "shape", AttrValue::OfShape(shape));
  ForgetAnnotatedShapes(node, context.rewriter());
  if (context.model().meta != nullptr) SetInSignatures(node, shape, *context.model().meta);
  context.Note(absl::StrCat("The input ", Quoted(node.name()), " now has the shape ",
                            ShapeText(shape), "."));
  return absl::OkStatus();
}

}  // namespace

// Gives each placeholder `name` the `sizes` that go with it, as in "1,224,-1".
absl::Status SetShapes(PassContext& context) {
  const absl::Span<const std::string> names = context.arguments().Strings("name");
  const absl::Span<const std::string> lists = context.arguments().Strings("sizes");
  for (size_t i = 0; i < names.size(); ++i) {
    Shape shape;
    for (const absl::string_view item : absl::StrSplit(lists[i], ',', absl::SkipEmpty())) {
      int64_t size = 0;
      if (!absl::SimpleAtoi(item, &size) || size < kUnknownSize)
        return InvalidArgument("the shape for ", Quoted(names[i]), " has the size ", item);
      shape.push_back(size);
    }
    GF_RETURN_IF_ERROR(SetShape(names[i], std::move(shape), context));
  }
  return absl::OkStatus();
}

}  // namespace graphfold
