#include "passes/pipeline/model_pair.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "graphfold/tf/meta_graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/model_format.h"
#include "passes/io/saved_model/serving.h"
#include "passes/ir/tensor_name.h"
#include "passes/ir/verifier.h"
#include "passes/ops/op_record.h"
#include "passes/pipeline/endpoints.h"
#include "passes/pipeline/pass_runner.h"
#include "passes/runtime/samples.h"

namespace graphfold {
namespace {

using End = ModelPair::End;
using Names = std::vector<std::string>;
// Names of tensors by signature, by key, and by their place in a sparse or ragged value.
using SignatureEnds = std::map<std::tuple<std::string, std::string, size_t>, std::string>;

enum class Side { kInputs, kOutputs };

bool HasSignatures(const Model& model) {
  return model.saved != nullptr && model.meta != nullptr && !model.meta->signature_def().empty();
}

SignatureEnds EndsOfSignatures(const Model& model, Side side) {
  SignatureEnds ends;
  for (const auto& [name, signature] : model.meta->signature_def()) {
    for (const auto& [key, info] :
         side == Side::kInputs ? signature.inputs() : signature.outputs()) {
      const Names tensors = TensorsOf(info);
      for (size_t i = 0; i < tensors.size(); ++i) ends[{name, key, i}] = tensors[i];
    }
  }
  return ends;
}

std::optional<Value> ValueNamed(const Model& model, absl::string_view name) {
  const TensorName tensor = ParseTensorName(name);
  const Node* node = model.graph.Find(tensor.node);
  const bool exists = node != nullptr && tensor.port >= 0 &&
                      tensor.port < node->output_count().value_or(tensor.port + 1);
  return exists ? std::optional(node->output(tensor.port)) : std::nullopt;
}

std::vector<End> PairByKey(const ModelPair& pair, Side side) {
  const bool has_keys = HasSignatures(pair.second);
  SignatureEnds others = has_keys ? EndsOfSignatures(pair.second, side) : SignatureEnds();
  const bool has_several = pair.first.meta->signature_def().size() > 1;
  std::vector<End> ends;
  for (const auto& [place, name] : EndsOfSignatures(pair.first, side)) {
    const std::optional<Value> value = ValueNamed(pair.first, name);
    if (!value) continue;
    const auto& [signature, key, index] = place;
    ends.push_back({has_several ? absl::StrCat(signature, "/", key) : key, *value,
                    ValueNamed(pair.second, has_keys ? others[place] : name)});
  }
  return ends;
}

// An op without outputs, such as a NoOp, has nothing to compare.
std::vector<End> PairByName(const ModelPair& pair, const Names& names, const Names& new_names) {
  std::vector<End> ends;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::optional<Value> value = ValueNamed(pair.first, names[i]);
    if (!value) continue;
    const std::string& other = new_names.size() == names.size() ? new_names[i] : names[i];
    ends.push_back({names[i], *value, ValueNamed(pair.second, other)});
  }
  return ends;
}

absl::StatusOr<Model> ReadValidModel(const ModelBytes& bytes, const v1::OptimizeOptions& options,
                                     const Resources& resources) {
  GF_ASSIGN_OR_RETURN(Model model, ReadModel(bytes, options, resources));
  GF_RETURN_IF_ERROR(Verify(model.graph, resources.cancellation));
  return model;
}

// The first model may also have sinks that only training needs.
void TakeOutputsOf(const Model& second, v1::OptimizeOptions& options) {
  options.mutable_outputs()->Add(second.outputs.begin(), second.outputs.end());
  if (!second.outputs.empty()) return;
  for (const Value sink : Sinks(second.graph)) {
    if (sink.node->output_count() != 0 && !HasTrait(*sink.node, kTakesFeed))
      options.add_outputs(Spell(sink));
  }
}

// Binds the ends as Optimize() does.
absl::Status BindAsGiven(const v1::OptimizeOptions& options, Model& model,
                         const Resources& resources) {
  Findings findings;
  v1::Report unused;
  const Environment environment = {resources};
  PassRunner runner(model, environment, /*keep_diffs=*/false, findings, unused);
  GF_RETURN_IF_ERROR(BindEndpoints(options, /*keeps_methods=*/false, model, findings.notes));
  GF_RETURN_IF_ERROR(SetInputs(options, model, runner));
  InferInputs(model);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ModelPair> ModelPair::Read(const ModelBytes& before, const ModelBytes& after,
                                          const v1::VerifyOptions& options,
                                          const v1::Report* report, const Resources& resources) {
  v1::OptimizeOptions given = options.made_with();
  const bool are_saved_models = before.format == v1::SAVED_MODEL && after.format == v1::SAVED_MODEL;
  given.set_output_format(are_saved_models ? v1::SAVED_MODEL : v1::GRAPH_DEF);
  given.clear_weights();
  absl::StatusOr<Model> first = ReadValidModel(before, given, resources);
  GF_RETURN_IF_ERROR(AboutModel(first.status(), options.before_path(), "the model"));
  absl::StatusOr<Model> second = ReadValidModel(after, {}, resources);
  GF_RETURN_IF_ERROR(AboutModel(second.status(), options.after_path(), "the result"));
  ModelPair pair = {*std::move(first), *std::move(second)};

  const bool by_key =
      HasSignatures(pair.first) && (HasSignatures(pair.second) || given.outputs().empty());
  if (!by_key && given.outputs().empty() && report == nullptr) TakeOutputsOf(pair.second, given);
  GF_RETURN_IF_ERROR(
      AboutModel(BindAsGiven(given, pair.first, resources), options.before_path(), "the model"));
  GF_ASSIGN_OR_RETURN(pair.first.samples, Samples::Of(before, resources));

  const v1::Report& ends = report != nullptr ? *report : v1::Report::default_instance();
  const bool feeds_by_key = by_key && given.inputs().empty();
  pair.inputs = feeds_by_key ? PairByKey(pair, Side::kInputs)
                             : PairByName(pair, pair.first.inputs,
                                          {ends.inputs().begin(), ends.inputs().end()});
  pair.outputs =
      by_key ? PairByKey(pair, Side::kOutputs)
             : PairByName(pair, pair.first.outputs, {ends.outputs().begin(), ends.outputs().end()});
  if (pair.outputs.empty())
    return InvalidArgument("there is no output to compare; name the outputs");
  // Feeding the constant that took the place of a placeholder would hide a difference.
  for (End& input : pair.inputs) {
    if (input.second && HasTrait(*input.first.node, kTakesFeed) &&
        !HasTrait(*input.second->node, kTakesFeed)) {
      input.second.reset();
    }
  }
  return pair;
}

absl::Status AboutModel(const absl::Status& status, absl::string_view path,
                        absl::string_view role) {
  if (!absl::IsInvalidArgument(status)) return status;
  return WithContext(status, path.empty() ? std::string(role) : Quoted(path));
}

}  // namespace graphfold
