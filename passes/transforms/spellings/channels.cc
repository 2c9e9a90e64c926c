#include "passes/transforms/spellings/channels.h"

#include <optional>

#include "graphfold/tf/graph.pb.h"

namespace graphfold {
namespace {

using enum Op;

int64_t SizeAlong(const PartialShape& shape, int64_t axis) {
  const std::optional<int> index = shape ? AxisIndex(axis, std::ssize(*shape)) : std::nullopt;
  return index ? (*shape)[*index] : kUnknownSize;
}

// What the exporter noted. It may be stale, so it only ever chooses between equal spellings.
PartialShape AnnotatedShape(Value value) {
  const AttrValue* annotation = value.node->attr("_output_shapes");
  if (annotation == nullptr) return std::nullopt;
  tf::AttrValue proto;
  annotation->ToProto(&proto);
  if (value.port >= proto.list().shape_size()) return std::nullopt;
  Shape shape;
  for (const auto& dim : proto.list().shape(value.port).dim()) shape.push_back(dim.size());
  return shape;
}

int64_t SizeOfValue(Value value, int axis, PassContext& context) {
  const int64_t size = SizeAlong(context.shapes().Of(value), axis);
  return size >= 0 ? size : SizeAlong(AnnotatedShape(value), axis);
}

int64_t InputChannels(const Node& convolution, PassContext& context) {
  const bool channels_first = HasChannelsFirst(convolution);
  const Node* source = convolution.input(0).node;
  const bool is_activation = HasTrait(*source, kElementwise) && source->input_count() == 1;
  if (is_activation) source = source->input(0).node;
  if (source->op() == kBiasAdd && HasChannelsFirst(*source) == channels_first) {
    const int64_t channels = SizeOfWeights(source->input(1), 0, context);
    if (channels >= 0) return channels;
  }
  return SizeOfValue(convolution.input(0), channels_first ? 1 : -1, context);
}

}  // namespace

int64_t SizeOfWeights(Value weights, int axis, PassContext& context) {
  const Node* source = weights.node;
  if (source->op() == kIdentity || source->op() == kReadVariableOp) source = source->input(0).node;
  if (const StoredTensor* stored = source->value()) return SizeAlong(stored->shape(), axis);
  if (source->op() == kVarHandleOp || source->op() == kVariableV2) {
    const AttrValue* declared = source->attr("shape");
    if (declared != nullptr && declared->AsShape() != nullptr)
      return SizeAlong(*declared->AsShape(), axis);
  }
  return SizeOfValue(weights, axis, context);
}

std::optional<bool> HasGroups(const Node& convolution, PassContext& context) {
  const int64_t depth = SizeOfWeights(convolution.input(1), 2, context);
  const int64_t channels = InputChannels(convolution, context);
  if (depth < 0 || channels < 0) return std::nullopt;
  return channels > depth;
}

}  // namespace graphfold
