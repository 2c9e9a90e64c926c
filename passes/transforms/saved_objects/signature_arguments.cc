#include "passes/transforms/saved_objects/signature_arguments.h"

#include <algorithm>
#include <string>
#include <vector>

#include "passes/analysis/shapes.h"
#include "passes/io/saved_model/serving.h"
#include "passes/ir/shape_proto.h"
#include "passes/ir/tensor_name.h"
#include "passes/transforms/saved_objects/object_graph.h"

namespace graphfold {
namespace {

// Python's inspect.FullArgSpec holds a keyword in a list of names, and in a dict of defaults.
void RemoveKeyword(const std::string& keyword, tf::SavedBareConcreteFunction& signature) {
  if (!signature.function_spec().fullargspec().has_named_tuple_value()) return;
  auto& spec =
      *signature.mutable_function_spec()->mutable_fullargspec()->mutable_named_tuple_value();
  for (tf::PairValue& field : *spec.mutable_values()) {
    tf::StructuredValue& value = *field.mutable_value();
    if (value.has_dict_value()) value.mutable_dict_value()->mutable_fields()->erase(keyword);
    if (!value.has_list_value()) continue;
    auto& names = *value.mutable_list_value()->mutable_values();
    const auto is_it = [&](const tf::StructuredValue& name) {
      return name.string_value() == keyword;
    };
    names.erase(std::remove_if(names.begin(), names.end(), is_it), names.end());
  }
}

// Null if the trace takes its arguments in another form.
google::protobuf::Map<std::string, tf::StructuredValue>* KeywordsOf(
    tf::SavedConcreteFunction& trace) {
  const auto& arguments = trace.canonicalized_input_signature().tuple_value().values();
  if (arguments.size() != 2 || !arguments[1].has_dict_value()) return nullptr;
  tf::TupleValue& both = *trace.mutable_canonicalized_input_signature()->mutable_tuple_value();
  return both.mutable_values(1)->mutable_dict_value()->mutable_fields();
}

}  // namespace

const Node* NodeOfOutputs(const tf::SignatureDef& signature, const Graph& graph) {
  const Node* node = nullptr;
  for (const auto& [key, output] : signature.outputs()) {
    for (const std::string& tensor : TensorsOf(output)) {
      const Node* source = graph.Find(ParseTensorName(tensor).node);
      if (node != nullptr && node != source) return nullptr;
      node = source;
    }
  }
  return node;
}

absl::Status FitArguments(absl::Span<const Input> inputs, const Graph& graph,
                          tf::SavedBareConcreteFunction& signature,
                          tf::SavedConcreteFunction& trace) {
  auto* keywords = KeywordsOf(trace);
  std::vector<std::string> names(signature.argument_keywords().begin(),
                                 signature.argument_keywords().end());
  names.resize(inputs.size());
  std::vector<std::string> kept;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Node& input = *inputs[i].node;
    const std::string& name = names[i];
    const bool is_keyword = keywords != nullptr && keywords->contains(name) &&
                            keywords->at(name).has_tensor_spec_value();
    if (input.op() == Op::kConst) {
      if (!is_keyword)
        return ObjectsCannotStay("an input that was set is no keyword of a signature");
      keywords->erase(name);
      RemoveKeyword(name, signature);
      continue;
    }
    kept.push_back(name);
    if (!is_keyword) continue;
    *keywords->at(name).mutable_tensor_spec_value()->mutable_shape() =
        ShapeProto(PlaceholderShape(input, graph));
  }
  if (kept.size() == inputs.size()) return absl::OkStatus();
  signature.mutable_argument_keywords()->Assign(kept.begin(), kept.end());
  // TensorFlow lets the only argument of a signature be positional.
  signature.set_allowed_positional_arguments(kept.size() == 1 ? 1 : 0);
  return absl::OkStatus();
}

}  // namespace graphfold
