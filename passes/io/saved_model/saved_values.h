#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "passes/base/resources.h"
#include "passes/io/checkpoint/checkpoint.h"
#include "passes/ir/function.h"
#include "passes/ops/op_record.h"

namespace graphfold {

// What restoring a checkpoint would put into the variables and tables of a graph.
// A tensor is touched, and can fail, only when it is read, so optimizer slots and
// spare copies cost nothing. Any number of threads may read at once.
class SavedValues {
 public:
  // A tensor that a RestoreV2 node asks for.
  struct Request {
    std::string key;
    std::string slice;
    // Whether the saver gives the tensor the shape of its variable.
    bool reshapes = false;
  };
  // Empty if graphfold cannot tell what the node gets.
  using Requests = std::vector<Request>;

  // Binds by what running `restore_op` would do. Names play no part, so this serves
  // TensorFlow 1's savers, also those that load moving averages in place of weights,
  // and TensorFlow 2's restore functions alike. The graph must be verified.
  static absl::StatusOr<SavedValues> ByRestoreOp(const Module& module, const Node& restore_op,
                                                 Checkpoint checkpoint, const Resources& resources);

  // For a graph that names no restore op: each variable gets the tensor of its name.
  // A partition has none, and gets the slice that a saver in the graph gives it.
  static absl::StatusOr<SavedValues> ByName(const Module& module, Checkpoint checkpoint,
                                            const Resources& resources);

  // Whether restoring sets `node`, and it has not become a value or an input since.
  bool Has(const Node& node) const {
    if (variables_.contains(&node)) return HasTrait(node, kIsVariable);
    return node.op() != Op::kConst && !HasTrait(node, kTakesFeed) && requests_.contains(&node);
  }

  // The value of a variable, or the keys and the values of a table. Has(node) must hold.
  absl::StatusOr<std::vector<StoredTensor>> Read(const Node& node) const;

  // A key for each of those values: the one that it has, unless the node gets it in another shape.
  std::vector<std::string> KeysOf(const Node& node) const;

  // Null if the model has none.
  const Checkpoint* checkpoint() const { return checkpoint_ ? &*checkpoint_ : nullptr; }

  // What the variables that are not yet frozen hold, by the shapes that they declare.
  size_t VariableBytes() const;

 private:
  void RememberVariables();

  std::optional<Checkpoint> checkpoint_;
  absl::flat_hash_map<const Node*, Requests> requests_;
  // Those of the nodes above that came as variables. A frozen one may go on to be any op.
  absl::flat_hash_set<const Node*> variables_;
};

// Whether `node` may be a variable, a table or another resource, or a call that makes one.
bool MayHoldState(const Node& node);

// Variable nodes that agree in this are one variable.
std::string SharedNameOf(const Node& variable);

}  // namespace graphfold
