#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "passes/ir/function.h"

namespace graphfold {

namespace tf {
class MetaGraphDef;
}
struct SavedState;
class Samples;

// What the checkpoint of a SavedModel result is to hold.
struct CheckpointContents {
  bool empty() const { return tensors.empty() && object_graph.empty(); }

  std::map<std::string, StoredTensor> tensors;
  // A serialized TrackableObjectGraph, if the model keeps its objects.
  std::string object_graph;
};

// A module with what surrounds it in its file, and the ends that the caller uses.
struct Model : Module {
  // Collections, saver and signatures, without the graph_def; null for a bare
  // graph. The nodes that it names are requested when the pipeline starts.
  std::shared_ptr<tf::MetaGraphDef> meta;
  // What a checkpoint and a SavedModel's folder add; null if there was neither.
  // See io/saved_model/saved_state.h.
  std::shared_ptr<const SavedState> saved;
  // The caller's examples of the inputs; null if there are none. See runtime/samples.h.
  std::shared_ptr<const Samples> samples;
  // Empty until the last pass has run.
  CheckpointContents checkpoint;

  // As "node" or "node:port", in the caller's order. Their nodes are marked fed
  // or requested in the graph.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  // Whether the caller or a signature listed the inputs, or they were inferred.
  bool inputs_given = false;
};

}  // namespace graphfold
