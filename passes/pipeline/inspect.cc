#include "passes/pipeline/inspect.h"

#include <filesystem>
#include <map>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/analysis/batch_norm.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/text.h"
#include "passes/io/graph_def/function_def.h"
#include "passes/io/graph_def/function_summary.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/ir/tensor_name.h"
#include "passes/ir/verifier.h"
#include "passes/pipeline/inspect/likely_ends.h"
#include "passes/pipeline/inspect/likely_outputs.h"
#include "passes/pipeline/named_model.h"
#include "passes/pipeline/optimize.h"
#include "passes/pipeline/report.h"
#include "passes/pipeline/report/format.h"

namespace graphfold {
namespace {

using v1::Inspection;

constexpr char kNothingToCall[] =
    "The model has no signature, so its graph calls none of its functions. Load it with "
    "tf.saved_model.load, and save it again with tf.saved_model.save(model, FOLDER, "
    "signatures=FUNCTION.get_concrete_function(...)).";

using Tensors = google::protobuf::RepeatedPtrField<Inspection::Tensor>;

void Describe(absl::string_view name, DType dtype, const PartialShape& shape,
              Inspection::Tensor& tensor) {
  tensor.set_name(std::string(name));
  tensor.set_type(dtype == DType::kInvalid ? "?" : NameOf(dtype));
  tensor.set_shape(shape ? ShapeText(*shape) : "?");
}

void Describe(Value value, Shapes& shapes, Inspection::Tensor& tensor) {
  Describe(Spell(value), value.node->output_type(value.port), shapes.Of(value), tensor);
}

template <typename Message>
std::map<std::string, const Message*> ByKey(
    const google::protobuf::Map<std::string, Message>& map) {
  std::map<std::string, const Message*> sorted;
  for (const auto& [key, message] : map) sorted[key] = &message;
  return sorted;
}

void Describe(const google::protobuf::Map<std::string, tf::TensorInfo>& infos, Tensors& tensors) {
  for (const auto& [key, info] : ByKey(infos)) {
    PartialShape shape;
    if (!info->tensor_shape().unknown_rank()) shape.emplace();
    for (const auto& dim : info->tensor_shape().dim()) {
      if (shape) shape->push_back(dim.size());
    }
    Inspection::Tensor& tensor = *tensors.Add();
    tensor.set_key(key);
    Describe(info->has_name() ? info->name() : "(composite)", static_cast<DType>(info->dtype()),
             shape, tensor);
  }
}

void AddSignatures(const tf::MetaGraphDef& meta, Inspection& inspection) {
  for (const auto& [key, definition] : ByKey(meta.signature_def())) {
    // TensorFlow's own, such as __saved_model_init_op.
    if (key.starts_with("__saved_model_")) continue;
    Inspection::Signature& signature = *inspection.add_signatures();
    signature.set_key(key);
    Describe(definition->inputs(), *signature.mutable_inputs());
    Describe(definition->outputs(), *signature.mutable_outputs());
  }
}

void AddModelSizes(const ModelBytes& bytes, const Model& model, Inspection& inspection) {
  const Graph& graph = model.graph;
  inspection.set_format(bytes.format);
  *inspection.mutable_summary() = Summarize(model, bytes.size());
  inspection.set_functions(model.library.functions().size());
  if (model.saved == nullptr) return;
  size_t total = 0;
  const SavedValues& saved = model.saved->values;
  for (const Node* node : graph.Nodes()) {
    if (!saved.Has(*node)) continue;
    // The forecast tells of a value that is needed and cannot be read.
    const absl::StatusOr<std::vector<StoredTensor>> values = saved.Read(*node);
    if (!values.ok()) continue;
    for (const StoredTensor& value : *values) total += value.stored_bytes();
  }
  inspection.set_variable_bytes(total);
}

absl::Status AddBatchNormOps(const Module& module, Inspection& inspection) {
  const Graph& graph = module.graph;
  // By whether they are in a function, their spelling, and whether they train.
  std::map<std::tuple<bool, absl::string_view, bool>, size_t> counts;
  const auto count = [&](const OpDef& def, absl::Span<const Attr> attrs, bool in_function) {
    if (!HasTrait(def.op, kBatchNorm)) return;
    const AttrValue* training = def.AttrOrDefault(attrs, "is_training");
    ++counts[{in_function, def.name, training != nullptr && training->AsBool() == true}];
  };
  for (const Node* node : graph.Nodes()) count(node->def(), node->attrs(), false);
  for (const Function* function : ReachableFunctions(module)) {
    GF_ASSIGN_OR_RETURN(const std::vector<StoredNode> nodes, ReadFunctionNodes(*function));
    for (const StoredNode& node : nodes) count(graph.OpNamed(node.op), node.attrs, true);
  }
  for (const auto& [kind, total] : counts) {
    Inspection::BatchNorms& row = *inspection.add_batch_norms();
    row.set_in_function(std::get<0>(kind));
    row.set_spelling(std::string(std::get<1>(kind)));
    row.set_training(std::get<2>(kind));
    row.set_count(total);
  }
  return absl::OkStatus();
}

// Arithmetic shows itself to be a batch norm only once its parameters are constants. A
// pipeline that gets that far and folds nothing has a remark for each.
void AddArithmeticBatchNorms(const ModelBytes& model, v1::OptimizeOptions options,
                             const Graph& graph, const Resources& resources,
                             Inspection& inspection) {
  options.set_passes(
      "use_placeholder_defaults inline_functions freeze_variables fold_branches freeze_variables");
  const absl::StatusOr<Optimized> trial = Optimize(model, options, {.resources = resources});
  // The forecast tells of a failure.
  if (!trial.ok()) return;
  std::map<bool, size_t> counts;
  for (const v1::Remark& remark : trial->report.remarks()) {
    if (!remark.is_batch_norm() || HasTrait(graph.OpNamed(remark.op()).op, kBatchNorm)) continue;
    ++counts[!remark.function().empty() || graph.Find(remark.node()) == nullptr];
  }
  for (const auto& [in_function, count] : counts) {
    Inspection::BatchNorms& row = *inspection.add_batch_norms();
    row.set_spelling("arithmetic");
    row.set_in_function(in_function);
    row.set_count(count);
  }
}

// Returns the nodes that callers are taken to use.
absl::StatusOr<NodeList> AddOutputs(const v1::InspectOptions& request, const Graph& graph,
                                    Shapes& shapes, Inspection& inspection) {
  if (request.outputs().empty() && !inspection.signatures().empty()) return PinnedNodes(graph);
  std::vector<Value> outputs;
  for (const std::string& name : request.outputs()) {
    GF_ASSIGN_OR_RETURN(const Value output, FindValue(graph, name, "output"));
    outputs.push_back(output);
  }
  if (outputs.empty()) {
    for (const Node* node : LikelyOutputs(graph, shapes)) outputs.push_back(node->output());
  }
  NodeList nodes;
  for (const Value output : outputs) {
    Describe(output, shapes, *inspection.add_outputs());
    nodes.push_back(output.node);
  }
  return nodes;
}

void AddUnusedNodes(const Graph& graph, const std::vector<bool>& needed, Inspection& inspection) {
  for (const Node* node : graph.Nodes()) {
    if (needed[node->id()]) continue;
    inspection.add_unused_nodes(std::string(node->name()));
    const size_t bytes = node->value() == nullptr ? 0 : node->value()->stored_bytes();
    inspection.set_unused_weight_bytes(inspection.unused_weight_bytes() + bytes);
  }
}

// A placeholder is either set to its value for inference, or an input.
void AddPlaceholder(const Node& node, Constants& constants, Shapes& shapes, Inspection& inspection,
                    v1::OptimizeOptions& options) {
  const std::string name(node.name());
  // What a signature feeds is the caller's to choose.
  const std::optional<int> without_dropout =
      node.fed() ? std::nullopt : ValueWithoutDropout(node, constants, shapes);
  const size_t branches = node.fed() ? 0 : BranchesDrivenBy(node, shapes);
  if (without_dropout) {
    (*options.mutable_constants())[name] = absl::StrCat(*without_dropout);
  } else if (branches > 0) {
    Inspection::Switch& found = *inspection.add_learning_phase_switches();
    Describe(node.output(), shapes, *found.mutable_placeholder());
    found.set_branches(branches);
    (*options.mutable_constants())[name] = node.output_type() == DType::kBool ? "false" : "0";
  } else if (!inspection.outputs().empty()) {
    Describe(node.output(), shapes, *inspection.add_inputs());
    options.add_inputs(name);
  }
}

// Adds how the model is called and what that leaves unused. Returns the options to suggest.
absl::StatusOr<v1::OptimizeOptions> AddEnds(const v1::InspectOptions& request, const Graph& graph,
                                            const Resources& resources, Inspection& inspection) {
  Constants constants(resources);
  Shapes shapes(graph, constants);
  v1::OptimizeOptions options;
  options.set_omit_diffs(true);
  GF_ASSIGN_OR_RETURN(NodeList ends, AddOutputs(request, graph, shapes, inspection));
  if (ends.empty()) return options;
  if (!inspection.outputs().empty()) {
    options.set_output_format(v1::GRAPH_DEF);
    for (const auto& output : inspection.outputs()) options.add_outputs(output.name());
    for (const Node* initializer : TableInitializers(graph, Ancestry(graph, ends))) {
      options.add_outputs(std::string(initializer->name()));
      ends.push_back(initializer);
    }
  }
  const std::vector<bool> needed = Ancestry(graph, ends);
  AddUnusedNodes(graph, needed, inspection);
  for (const Node* node : graph.Nodes()) {
    if (!needed[node->id()] || !HasTrait(*node, kTakesFeed)) continue;
    AddPlaceholder(*node, constants, shapes, inspection, options);
  }
  return options;
}

// The result goes in the current folder: "models/net.pb" gives "net_folded.pb".
std::string OutputName(const v1::InspectOptions& request, v1::ModelFormat input,
                       v1::ModelFormat output) {
  const std::string name = request.stem() + "_folded";
  if (output == v1::GRAPH_DEF) return name + ".pb";
  if (input == v1::SAVED_MODEL) return name;
  return name + std::filesystem::path(request.path()).extension().string();
}

void AddNextCommand(const v1::InspectOptions& request, const v1::OptimizeOptions& options,
                    Inspection& inspection) {
  std::vector<std::string> words = {"graphfold", "optimize", request.path()};
  const auto add_flag = [&](const char* flag, const std::string& value) {
    if (!value.empty()) words.insert(words.end(), {flag, value});
  };
  add_flag("-o", OutputName(request, inspection.format(), options.output_format()));
  add_flag("--checkpoint", request.checkpoint_prefix());
  add_flag("--inputs", absl::StrJoin(options.inputs(), ","));
  add_flag("--outputs", absl::StrJoin(options.outputs(), ","));
  for (const auto& [name, value] : ByKey(options.constants()))
    add_flag("--set", absl::StrCat(name, "=", *value));
  // A path need not be UTF-8, but JSON must be.
  for (const std::string& word : words)
    inspection.add_next_command(IsUtf8(word) ? word : Printable(word));
}

void AddForecast(const ModelBytes& model, const v1::OptimizeOptions& options,
                 const Resources& resources, Inspection& inspection) {
  Inspection::Forecast& forecast = *inspection.mutable_forecast();
  const absl::StatusOr<Optimized> trial = Optimize(model, options, {.resources = resources});
  if (!trial.ok()) return forecast.set_error(std::string(trial.status().message()));
  forecast.set_batch_norms_folded(trial->report.batch_norms_folded());
  forecast.set_batch_norms_left(trial->report.batch_norms_left());
  *forecast.mutable_size() = trial->report.after().size();
}

}  // namespace

absl::StatusOr<Inspection> Inspect(const ModelBytes& bytes, const v1::InspectOptions& request,
                                   const Resources& resources) {
  GF_ASSIGN_OR_RETURN(const Model model, ReadNamedModel(bytes, request.path(), resources));
  const Graph& graph = model.graph;
  GF_RETURN_IF_ERROR(Verify(graph, resources.cancellation));

  Inspection inspection;
  AddModelSizes(bytes, model, inspection);
  if (model.meta != nullptr) AddSignatures(*model.meta, inspection);
  GF_ASSIGN_OR_RETURN(const v1::OptimizeOptions options,
                      AddEnds(request, graph, resources, inspection));
  GF_RETURN_IF_ERROR(resources.budget.FirstRefusal());
  GF_RETURN_IF_ERROR(AddBatchNormOps(model, inspection));
  if (bytes.format == v1::SAVED_MODEL && inspection.signatures().empty() &&
      inspection.outputs().empty()) {
    inspection.mutable_forecast()->set_error(kNothingToCall);
    return inspection;
  }
  AddArithmeticBatchNorms(bytes, options, graph, resources, inspection);
  if (!request.omit_command()) AddNextCommand(request, options, inspection);
  AddForecast(bytes, options, resources, inspection);
  // A trial that was stopped says nothing about the model.
  GF_RETURN_IF_ERROR(resources.cancellation.Check());
  return inspection;
}

}  // namespace graphfold
