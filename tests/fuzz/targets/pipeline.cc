// Pipelines as text. Those that parse run on a small graph, which tries their arguments.

#include "passes/pipeline/optimize.h"
#include "tests/fuzz/fuzzing.h"

namespace graphfold::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const SharedBytes text = Copy(data, size);
  if (!CheckPipeline(text.view()).ok()) return 0;
  const SharedBytes graph(std::string(R"(
    node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
    node { name: "read" op: "Identity" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
    node { name: "y" op: "Neg" input: "read" attr { key: "T" value { type: DT_FLOAT } } })"));
  CheckOptimize({v1::GRAPH_DEF_TEXT, {{std::string(kGraphPart), graph}}}, std::string(text.view()));
  return 0;
}

}  // namespace graphfold::fuzz
