#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/io/model_bytes.h"
#include "passes/runtime/interpreter.h"

namespace graphfold {

// The caller's examples of a model's inputs: named arrays, with samples along the first axis.
// Immutable.
class Samples {
 public:
  // Of all arrays together, once they are unpacked.
  static constexpr size_t kMostBytes = size_t{1} << 30;
  static constexpr int64_t kMostArrays = 1024;
  static constexpr int64_t kMostSamples = 100'000;
  // What numpy.savez calls an array that was given no name.
  static constexpr char kUnnamed[] = "arr_0";

  // Reads a file of numpy.savez, numpy.savez_compressed or numpy.save.
  static absl::StatusOr<Samples> Read(const SharedBytes& file, const Resources& resources);
  // Those that `model` brings as a part; null if it brings none.
  static absl::StatusOr<std::shared_ptr<const Samples>> Of(const ModelBytes& model,
                                                           const Resources& resources);

  const std::map<std::string, Tensor>& arrays() const { return arrays_; }

 private:
  std::map<std::string, Tensor> arrays_;
};

// One Feeds for each of `model.samples`, in the types of the model's inputs; none if it has no
// samples. Each is a batch of one, or of the size that an input declares. An array is matched by
// the name of an input or its key in a signature; one without a name feeds a lone input.
absl::StatusOr<std::vector<Feeds>> FeedsOf(const Model& model, const Resources& resources);

}  // namespace graphfold
