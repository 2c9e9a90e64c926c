#pragma once

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "passes/base/resources.h"
#include "passes/ir/model.h"

// Runs a module through the op records, to calibrate it or to check it.
namespace graphfold {

// Any value of the main graph may be fed, which cuts the graph there.
using Feeds = absl::flat_hash_map<Value, Tensor>;

// Sees each node that computes or hands on a tensor, in functions too, and may replace its
// tensors. It sees no constant, variable, fed value, call, Switch or Merge.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual absl::Status BeforeNode(const Node&, std::vector<Tensor>& /*inputs*/) {
    return absl::OkStatus();
  }
  virtual absl::Status AfterNode(const Node&, std::vector<Tensor>& /*outputs*/) {
    return absl::OkStatus();
  }
};

struct Schedule;

// The nodes that some outputs need, in the order in which they run, with their weights. The model
// must outlive it, and those nodes must not be edited meanwhile.
class Program {
 public:
  // Only the keys of `feeds` matter. It reads the bodies of functions, so one thread at a time may
  // compile a model. Weights are shared with the model, unless they are yet to be scaled.
  //
  // InvalidArgument names a node that the runtime cannot run. One in a branch is refused only by a
  // run that takes the branch.
  static absl::StatusOr<Program> Compile(const Model& model, absl::Span<const Value> outputs,
                                         const Feeds& feeds, const Resources& resources);

  // The outputs, in their order. Each other tensor is freed after its last reader. Any number of
  // threads may run a program at once.
  absl::StatusOr<std::vector<Tensor>> Run(const Feeds& feeds, const Resources& resources,
                                          Observer* observer = nullptr) const;

 private:
  explicit Program(std::shared_ptr<const Schedule> schedule) : schedule_(std::move(schedule)) {}

  std::shared_ptr<const Schedule> schedule_;
};

// Compiles, and runs once. For many samples or several threads, keep a Program.
absl::StatusOr<std::vector<Tensor>> RunModule(const Model& model, absl::Span<const Value> outputs,
                                              const Feeds& feeds, const Resources& resources,
                                              Observer* observer = nullptr);

}  // namespace graphfold
