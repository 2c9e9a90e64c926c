// One byte of flags, and then one of the two object graphs of the SavedModel in the folder
// GRAPHFOLD_OBJECTS. All else in it stays intact, so that changes reach what keeps the objects.

#include <cstdlib>
#include <string>

#include "absl/strings/str_cat.h"
#include "graphfold/tf/meta_graph.pb.h"
#include "passes/io/checkpoint/checkpoint.h"
#include "passes/io/checkpoint/checkpoint_writer.h"
#include "passes/io/model_files.h"
#include "passes/io/part_names.h"
#include "tests/fuzz/fuzzing.h"

namespace graphfold::fuzz {
namespace {

// The graph is the checkpoint's, and not that of saved_model.pb.
constexpr uint8_t kOfCheckpoint = 1;
constexpr uint8_t kWeightsAsVariables = 2;

struct Original {
  tf::SavedModel saved_model;
  CheckpointContents checkpoint;
  // Those that are made from neither.
  std::vector<ModelBytes::Part> other_parts;
};

Original ReadOriginal() {
  const char* folder = std::getenv("GRAPHFOLD_OBJECTS");
  Check(folder != nullptr, "GRAPHFOLD_OBJECTS is set");
  const ModelBytes model = ReadModelFiles(folder).value();
  Original original;
  for (const ModelBytes::Part& part : model.parts) {
    if (part.name == kSavedModelPart) {
      Check(original.saved_model.ParseFromString(std::string(part.bytes.view())), "it parses");
    } else if (!absl::StartsWith(part.name, kVariablesPrefix)) {
      original.other_parts.push_back(part);
    }
  }
  const Checkpoint checkpoint = Checkpoint::Open(model, kVariablesPrefix, MemoryBudget()).value();
  for (const std::string& key : checkpoint.KeysStartingWith("")) {
    const StoredTensor tensor = checkpoint.Read(key, "").value();
    if (key == kObjectGraphKey) {
      original.checkpoint.object_graph = tensor.Strings().front();
    } else {
      original.checkpoint.tensors.emplace(key, tensor);
    }
  }
  return original;
}

ModelBytes Assemble(const Original& pieces) {
  ModelBytes model = {v1::SAVED_MODEL, pieces.other_parts};
  const auto add = [&](absl::string_view name, std::string bytes) {
    model.parts.push_back({std::string(name), SharedBytes(std::move(bytes))});
  };
  const CheckpointRopes checkpoint = WriteCheckpoint(pieces.checkpoint).value();
  add(kSavedModelPart, pieces.saved_model.SerializeAsString());
  add(ShardName(kVariablesPrefix, 0, 1), checkpoint.shards.front().Flatten());
  add(absl::StrCat(kVariablesPrefix, kIndexSuffix), checkpoint.index.Flatten());
  return model;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const google::protobuf::LogSilencer silencer;
  if (size == 0) return 0;
  static const Original original = ReadOriginal();
  Original changed = original;
  const std::string graph(data + 1, data + size);
  if ((data[0] & kOfCheckpoint) != 0) {
    changed.checkpoint.object_graph = graph;
  } else {
    tf::MetaGraphDef& meta = *changed.saved_model.mutable_meta_graphs(0);
    if (!meta.mutable_object_graph_def()->ParseFromString(graph)) return 0;
  }
  v1::OptimizeOptions options;
  if ((data[0] & kWeightsAsVariables) != 0) options.set_weights(v1::WEIGHTS_AS_VARIABLES);
  CheckOptimize(Assemble(changed), "inference", options);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity,
                                          unsigned seed) {
  if (size == 0 || capacity < 2) return size;
  tf::TrackableObjectGraph of_checkpoint;
  tf::SavedObjectGraph of_model;
  if ((data[0] & kOfCheckpoint) != 0) {
    return 1 + Mutate(of_checkpoint, data + 1, size - 1, capacity - 1, seed);
  }
  return 1 + Mutate(of_model, data + 1, size - 1, capacity - 1, seed);
}

}  // namespace graphfold::fuzz
