// A file of samples: a NumPy archive, or one array. A checksum guards the arrays of an archive, so
// the lone ones are what reaches their reader.

#include "passes/io/part_names.h"
#include "passes/pipeline/verify.h"
#include "tests/fuzz/fuzzing.h"

namespace graphfold::fuzz {
namespace {

constexpr char kGraph[] = R"(
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "y" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } })";

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const ModelBytes model = {v1::GRAPH_DEF_TEXT, {{std::string(kGraphPart), SharedBytes(kGraph)}}};
  ModelBytes with_samples = model;
  with_samples.parts.push_back({std::string(kSamplesPart), Copy(data, size)});
  const absl::StatusOr<v1::Verification> found =
      VerifyModels(with_samples, model, {}, {.budget = MemoryBudget(1 << 20)});
  const bool is_refused =
      absl::IsInvalidArgument(found.status()) || absl::IsResourceExhausted(found.status());
  Check(is_refused || (found.ok() && found->agrees()),
        "samples are refused, or a model equals itself");
  return 0;
}

}  // namespace graphfold::fuzz
