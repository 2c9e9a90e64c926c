#include "passes/pipeline/input_shapes.h"

#include <map>
#include <string>

#include "absl/strings/str_join.h"
#include "passes/analysis/control_flow.h"
#include "passes/analysis/shapes.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/saved_model/serving.h"
#include "passes/transforms/affine/layers.h"

namespace graphfold {
namespace {

// Whether `node` is sure to refuse its first two inputs.
bool Refuses(const Node& node, const Operands& in) {
  if (!in.shape(0) || !in.shape(1)) return false;
  if (HasTrait(node, kElementwise) && node.BoolAttr("incompatible_shape_error") != false)
    return !BroadcastAssumingValid(in.shape(0), in.shape(1));
  if (node.op() == Op::kReshape && in.ints(1)) {
    Ints sizes = *in.ints(1);
    const bool has_open_size = std::erase(sizes, -1) > 0;
    const std::optional<int64_t> given = ElementCount(*in.shape(0));
    const int64_t named = ElementCount(sizes).value_or(0);
    return given && named > 0 && (has_open_size ? *given % named != 0 : *given != named);
  }
  const std::optional<Layer> layer = Layer::Of(node);
  if (!layer || layer->data_slot != 0 || !layer->OutputChannels(*in.shape(1))) return false;
  const Shape& data = *in.shape(0);
  if (layer->rank > 0 && std::ssize(data) != layer->rank) return true;
  const int64_t channels =
      std::ssize(data) < 2 ? kUnknownSize : data.end()[layer->input_channel_axis];
  return channels > 0 && !layer->Reads(layer->WithOneOutputAxis(*in.shape(1)), channels);
}

}  // namespace

absl::StatusOr<PassArguments> ShapesToSet(const v1::OptimizeOptions& options, const Model& model) {
  PassArguments arguments;
  // A protobuf map has no order.
  for (const auto& [name, shape] :
       std::map<std::string, v1::InputShape>(options.shapes().begin(), options.shapes().end())) {
    GF_ASSIGN_OR_RETURN(const std::vector<std::string> tensors, TensorsMeantBy(name, model));
    for (const std::string& tensor : tensors) {
      arguments.Add("name", tensor);
      arguments.Add("sizes", absl::StrJoin(shape.sizes(), ","));
    }
  }
  return arguments;
}

absl::Status CheckShapesFit(const Model& model, const Resources& resources) {
  Constants constants(resources);
  Shapes shapes(model.graph, constants);
  const ControlFlow flow(model.graph);
  for (const Node* node : model.graph.ProducersFirst()) {
    GF_RETURN_IF_ERROR(resources.cancellation.Check());
    // A branch may be there for inputs of other shapes.
    if (node->input_count() != 2 || node->opaque() || flow.DepthOf(*node) > 0) continue;
    const Operands in = shapes.OperandsOf(*node);
    if (!Refuses(*node, in)) continue;
    const bool reshapes = node->op() == Op::kReshape;
    return InvalidArgument(
        "the given shapes contradict the model: ", Quoted(node->name()), " (", node->op_name(),
        ") would get ", ShapeText(*in.shape(0)), ", which does not fit ",
        ShapeText(reshapes ? absl::MakeConstSpan(*in.ints(1)) : absl::MakeConstSpan(*in.shape(1))));
  }
  return absl::OkStatus();
}

}  // namespace graphfold
