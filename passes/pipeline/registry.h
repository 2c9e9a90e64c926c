#pragma once

#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace graphfold {

class PassContext;

struct ParameterDef {
  enum class Type { kBool, kInt, kString, kFloat };

  absl::string_view name;
  Type type = Type::kString;
  // Empty if there is none.
  absl::string_view default_value;
  bool required = false;
  bool repeated = false;
};

struct PassDef {
  // The graphs that the pass runs on.
  enum class Reach {
    kMainGraph,
    // Also the bodies that calls, branches and loops run.
    kCalledBodies,
    // Also those of all other functions that the model names, such as a dataset's.
    kAllBodies,
  };

  absl::string_view name;
  absl::Status (*run)(PassContext&);
  absl::string_view summary;
  // Besides `ignore_errors`, which every pass takes.
  std::vector<ParameterDef> parameters;
  // Whether the pass may change what the outputs compute, beyond rounding.
  bool changes_values = false;
  Reach reach = Reach::kMainGraph;
  // Whether the functions that nothing needs go when the pass ends.
  bool prunes_functions = false;
  // Whether the user says what to edit, and so answers for the types of the edges.
  bool is_dictated = false;
  // Whether it needs what the batch norms knew, which earlier folds must then keep.
  bool reads_moments = false;
  // Whether it rounds values on purpose, so that verification asks for a noise floor.
  bool adds_noise = false;
};

struct PipelineDef {
  absl::string_view name;
  absl::string_view summary;
  absl::string_view passes;
  // Whether the passes are run again until none of them changes anything.
  bool repeats = false;
};

// The one table of passes, and the named pipelines that come built in.
absl::Span<const PassDef> Passes();
absl::Span<const PipelineDef> BuiltInPipelines();

// Whether `name` is a transform of TensorFlow's Graph Transform Tool that
// graphfold does not offer.
bool IsUnsupportedTransform(absl::string_view name);

}  // namespace graphfold
