#include "passes/io/model_format.h"

#include <utility>

#include "absl/strings/match.h"
#include "graphfold/tf/graph.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/foreign_formats.h"
#include "passes/io/graph_def/graph_def.h"
#include "passes/io/graph_def/meta_graph.h"
#include "passes/io/graph_def/text_proto.h"
#include "passes/io/part_names.h"
#include "passes/io/saved_model/saved_model.h"
#include "passes/io/saved_model/saved_values.h"
#include "passes/io/saved_model/serving.h"
#include "passes/ir/wire.h"

namespace graphfold {
namespace {

absl::StatusOr<Model> ReadBinaryGraph(const SharedBytes& bytes, const Resources& resources) {
  GF_ASSIGN_OR_RETURN(Module module, ReadGraphDef(bytes, resources));
  return Model{std::move(module)};
}

absl::StatusOr<Model> ReadTextGraph(const SharedBytes& text, const Resources& resources) {
  GF_ASSIGN_OR_RETURN(const SharedBytes binary,
                      TextProtoToBinary(text.view(), tf::GraphDef(), resources));
  return ReadBinaryGraph(binary, resources);
}

struct GraphFormat {
  v1::ModelFormat format;
  absl::string_view name;
  absl::string_view extension;
  absl::StatusOr<Model> (*read)(const SharedBytes&, const Resources&);
};

constexpr GraphFormat kGraphFormats[] = {
    {v1::GRAPH_DEF, "binary GraphDef", ".pb", ReadBinaryGraph},
    {v1::META_GRAPH_DEF, "MetaGraphDef", ".meta", ReadMetaGraphDef},
    {v1::GRAPH_DEF_TEXT, "text GraphDef", ".pbtxt", ReadTextGraph},
};

absl::StatusOr<Model> ReadNodesAs(const GraphFormat& format, const SharedBytes& bytes,
                                  const Resources& resources) {
  GF_ASSIGN_OR_RETURN(Model model, format.read(bytes, resources));
  if (model.graph.size() == 0) return InvalidArgument("it holds no nodes");
  return model;
}

// Files of all these kinds go by the extension .pb, so a failure says which one this is.
absl::StatusOr<Model> ReadGraphPart(const GraphFormat& format, const SharedBytes& bytes,
                                    const Resources& resources) {
  if (bytes.empty()) return InvalidArgument("the model is empty");
  absl::StatusOr<Model> model = ReadNodesAs(format, bytes, resources);
  if (!absl::IsInvalidArgument(model.status())) return model;
  for (const GraphFormat& other : kGraphFormats) {
    if (&other != &format && ReadNodesAs(other, bytes, resources).ok()) {
      return InvalidArgument("the model is a ", other.name, ", not a ", format.name,
                             "; give it the extension ", other.extension);
    }
  }
  // A SavedModel begins with its schema version, 1, and then a MetaGraphDef.
  if (absl::StartsWith(bytes.view(), "\x08\x01\x12")) {
    return InvalidArgument("the model is the saved_model.pb of a SavedModel, not a ", format.name,
                           "; give the folder that it came in");
  }
  return WithContext(model.status(), absl::StrCat("the model is not a valid ", format.name));
}

absl::StatusOr<Model> ReadGraph(const ModelBytes& bytes, const Resources& resources) {
  if (bytes.format == v1::SAVED_MODEL) return ReadSavedModel(bytes, resources);
  const auto format = std::ranges::find(kGraphFormats, bytes.format, &GraphFormat::format);
  if (format == std::end(kGraphFormats)) return InvalidArgument("the model's format is not known");
  const auto part = std::ranges::find(bytes.parts, kGraphPart, &ModelBytes::Part::name);
  if (part == bytes.parts.end()) {
    return InvalidArgument("the model has no part named ", Quoted(kGraphPart));
  }
  return ReadGraphPart(*format, part->bytes, resources);
}

// Names the kind of file that stands where the graph should be, if it is a known one.
absl::Status CheckGraphIsNotForeign(const ModelBytes& bytes) {
  for (const auto& [name, content] : bytes.parts) {
    if (name != kGraphPart && name != kSavedModelPart && name != kSavedModelTextPart) continue;
    if (const auto description = DescribeForeignFile(content.view())) {
      return InvalidArgument(name == kGraphPart ? "the model" : name, " is ", *description);
    }
  }
  return absl::OkStatus();
}

// Git LFS often holds only a model's weights, which would then seem cut short.
absl::Status CheckWeightsAreDownloaded(const ModelBytes& bytes) {
  for (const auto& [name, content] : bytes.parts) {
    if (!absl::StartsWith(name, kVariablesPrefix) && !absl::StartsWith(name, kCheckpointPrefix)) {
      continue;
    }
    if (const auto description = DescribeLfsPointer(content.view())) {
      return InvalidArgument(Quoted(name), " is ", *description);
    }
  }
  return absl::OkStatus();
}

absl::Status AppendAsText(absl::string_view graph_fields, Rope& out) {
  tf::GraphDef proto;
  if (!proto.ParseFromArray(graph_fields.data(), static_cast<int>(graph_fields.size()))) {
    return InvalidArgument("a function is damaged");
  }
  GF_ASSIGN_OR_RETURN(std::string text, PrintTextProto(proto));
  out.Append(SharedBytes(std::move(text)));
  return absl::OkStatus();
}

// A node at a time, so that it can stop and never holds the whole graph as messages.
absl::StatusOr<Rope> WriteTextGraph(const Module& module, const Cancellation& cancellation) {
  GF_ASSIGN_OR_RETURN(const Rope rope, WriteGraphDef(module));
  const std::string binary = rope.Flatten();
  Rope text;
  std::string other_fields;
  for (WireReader reader(binary); reader.Next();) {
    GF_RETURN_IF_ERROR(cancellation.Check());
    if (reader.IsBytes(tf::GraphDef::kNodeFieldNumber)) {
      GF_RETURN_IF_ERROR(AppendAsText(reader.field(), text));
    } else {
      absl::StrAppend(&other_fields, reader.field());
    }
  }
  GF_RETURN_IF_ERROR(AppendAsText(other_fields, text));
  return text;
}

absl::StatusOr<Rope> WriteGraphPart(const Model& model, v1::ModelFormat format,
                                    const Cancellation& cancellation) {
  switch (format) {
    case v1::GRAPH_DEF:
      return WriteGraphDef(model);
    case v1::GRAPH_DEF_TEXT:
      return WriteTextGraph(model, cancellation);
    case v1::META_GRAPH_DEF:
      return WriteMetaGraphDef(model);
    default:
      return InvalidArgument("the output format is not known");
  }
}

}  // namespace

absl::StatusOr<Model> ReadModel(const ModelBytes& bytes, const v1::OptimizeOptions& options,
                                const Resources& resources) {
  if (bytes.format != v1::SAVED_MODEL && !ChosenSignatures(options).empty()) {
    return InvalidArgument("a signature can be chosen only from a SavedModel");
  }
  if (bytes.format != v1::SAVED_MODEL && options.output_format() == v1::SAVED_MODEL) {
    return InvalidArgument("a SavedModel can be written only from a SavedModel");
  }
  if (options.weights() == v1::WEIGHTS_AS_VARIABLES &&
      OutputFormatOf(bytes, options) != v1::SAVED_MODEL) {
    return InvalidArgument("only a SavedModel can hold its weights as variables");
  }
  absl::StatusOr<Model> read = ReadGraph(bytes, resources);
  if (!read.ok()) GF_RETURN_IF_ERROR(CheckGraphIsNotForeign(bytes));
  GF_ASSIGN_OR_RETURN(Model model, std::move(read));
  if (HasTrait(model.graph, kIsVariable)) GF_RETURN_IF_ERROR(CheckWeightsAreDownloaded(bytes));
  if (IsForServing(bytes)) {
    GF_RETURN_IF_ERROR(PrepareForServing(bytes, options, resources, model));
    PinNamedNodes(model);
    return model;
  }
  // A bare graph has no collections, so what only they name need not stay.
  const bool to_bare_graph =
      options.output_format() == v1::GRAPH_DEF || options.output_format() == v1::GRAPH_DEF_TEXT;
  if (!to_bare_graph || options.outputs().empty()) PinNamedNodes(model);
  return model;
}

absl::StatusOr<ModelRopes> WriteModel(const Model& model, v1::ModelFormat format,
                                      const Cancellation& cancellation) {
  if (format == v1::SAVED_MODEL) return WriteSavedModel(model);
  GF_ASSIGN_OR_RETURN(Rope graph, WriteGraphPart(model, format, cancellation));
  ModelRopes ropes{.format = format};
  ropes.parts.push_back({std::string(kGraphPart), std::move(graph)});
  return ropes;
}

}  // namespace graphfold
