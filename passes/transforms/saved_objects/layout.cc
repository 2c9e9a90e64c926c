#include "passes/transforms/saved_objects/layout.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "passes/io/graph_def/function_summary.h"
#include "passes/ir/wire.h"
#include "passes/transforms/saved_objects/equal_functions.h"
#include "passes/transforms/saved_objects/final_objects.h"
#include "passes/transforms/saved_objects/shared_weights.h"
#include "passes/transforms/saved_objects/shells.h"
#include "passes/transforms/saved_objects/weight_variables.h"

namespace graphfold {
namespace {

// This leaves room for the nodes.
constexpr size_t kMostConstantBytes = kLargestMessage - (size_t{64} << 20);

absl::StatusOr<std::vector<Function*>> RebuildFunctions(LiftedObjects& lifted,
                                                        absl::Span<const SavedResource> state,
                                                        WeightIndex& weights, Model& model,
                                                        const Resources& resources) {
  GF_ASSIGN_OR_RETURN(std::vector<OutlinedEntry> outlined,
                      OutlineEntries(lifted, model, resources));
  if (outlined.size() > 1) {
    EqualFunctions equal(model, weights, resources.limits.max_nesting);
    for (OutlinedEntry& entry : outlined) {
      GF_RETURN_IF_ERROR(resources.cancellation.Check());
      entry.function = &equal.FirstEqual(*entry.function);
    }
  }
  return RebuildShells(outlined, state, lifted, model);
}

size_t DistinctBytes(const std::vector<WeightHolder>& holders) {
  absl::flat_hash_set<size_t> seen;
  size_t bytes = 0;
  for (const WeightHolder& holder : holders) {
    for (const auto& [node, number] : holder.constants) {
      const bool is_new = seen.insert(number).second;
      if (is_new) bytes += node->value()->stored_bytes();
    }
  }
  return bytes;
}

}  // namespace

absl::Status LayOutSavedModel(std::optional<LiftedObjects> lifted, std::vector<SavedResource> state,
                              v1::WeightStorage storage, Model& model, const Resources& resources,
                              std::vector<std::string>& notes) {
  WeightIndex weights;
  std::vector<Function*> shells;
  if (lifted) {
    GF_ASSIGN_OR_RETURN(shells, RebuildFunctions(*lifted, state, weights, model, resources));
  }
  std::vector<WeightHolder> holders = WeightHoldersOf(shells, model, weights);
  if (storage != v1::WEIGHTS_AS_VARIABLES && DistinctBytes(holders) > kMostConstantBytes) {
    if (storage == v1::WEIGHTS_AS_CONSTANTS)
      return PastLimit(
          "as constants, the weights would take the result past protobuf's 2 GiB; ask for "
          "variables");
    storage = v1::WEIGHTS_AS_VARIABLES;
    notes.emplace_back(
        "The weights are stored as variables, since constants would pass protobuf's 2 GiB.");
  }
  WeightVariables made;
  if (storage == v1::WEIGHTS_AS_VARIABLES) {
    made = MoveWeightsToVariables(std::move(holders), weights, model);
  } else if (lifted && lifted->entries.size() > 1) {
    ShareWeights(holders, weights, model);
  }
  state.insert(state.end(), made.variables.begin(), made.variables.end());
  if (lifted) GF_RETURN_IF_ERROR(StoreObjects(*std::move(lifted), made, model, notes));
  AddSaver(state, model);
  return absl::OkStatus();
}

}  // namespace graphfold
