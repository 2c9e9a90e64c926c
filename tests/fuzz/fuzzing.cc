#include "tests/fuzz/fuzzing.h"

#include <cstdlib>
#include <iostream>
#include <memory>
#include <vector>

#include "absl/strings/match.h"
#include "passes/pipeline/optimize.h"

namespace graphfold::fuzz {

SharedBytes Copy(const uint8_t* data, size_t size) {
  const auto bytes = std::make_shared<std::vector<char>>(data, data + size);
  return {bytes, {bytes->data(), size}};
}

void Check(bool holds, absl::string_view promise) {
  if (holds) return;
  std::cerr << "Broken: " << promise << "\n";
  std::abort();
}

void CheckOptimize(const ModelBytes& model, const std::string& passes,
                   v1::OptimizeOptions options) {
  google::protobuf::SetLogHandler(nullptr);
  const Environment environment = {
      .resources = {.budget = MemoryBudget(16 << 20), .limits = {.max_inlined_nodes = 2000}}};
  options.set_passes(passes);
  const absl::StatusOr<Optimized> result = Optimize(model, options, environment);
  if (!result.ok()) {
    return Check(
        absl::IsInvalidArgument(result.status()) || absl::IsResourceExhausted(result.status()),
        result.status().ToString());
  }
  Check(v1::Report().ParseFromString(result->report.SerializeAsString()), "the report parses");
  ModelBytes written{result->model.format};
  for (const auto& part : result->model.parts) {
    written.parts.push_back({part.name, SharedBytes(part.bytes.Flatten())});
  }
  options.Clear();
  options.set_passes("sort_by_execution_order");
  const absl::Status again = Optimize(written, options).status();
  // A pass that may set types lets a mistyped edge through, if the model came with it.
  const bool came_invalid = !again.ok() && absl::StrContains(again.message(), "could not load") &&
                            !Optimize(model, options).ok();
  Check(again.ok() || came_invalid,
        "the result of " + passes + " is a valid model: " + again.ToString());
}

}  // namespace graphfold::fuzz
