#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/graph/graph.h"
#include "passes/io/node_def.h"

namespace graphfold {

// The nodes of `function`, as views of its bytes.
absl::StatusOr<std::vector<StoredNode>> ReadFunctionNodes(const Function& function);

const FunctionSummary& SummaryOf(const Function& function);

// The functions that the nodes of `graph` call or name, directly or through other functions
// or as their gradients, in file order. All of them, if one of those is damaged.
std::vector<const Function*> ReachableFunctions(const Graph& graph);
// The same as a library, with their gradients.
Library NeededFunctions(const Graph& graph);

// The body of a function for one call, with its edges resolved.
struct FunctionBody {
  // An output of nodes[index], or, with the port kArgument, argument `index`.
  struct Source {
    static constexpr int kArgument = -1;
    int index = 0;
    int port = 0;
  };
  struct BodyNode {
    absl::string_view name;
    const OpDef* def = nullptr;
    absl::string_view device;
    Attrs attrs;
    std::vector<Source> inputs;
    std::vector<Source> controls;
  };

  // Instantiates `function` with the attributes of a call. The result is valid
  // while `graph` and `function` are. InvalidArgument if something in the function
  // cannot be resolved, such as the outputs of a custom op.
  static absl::StatusOr<FunctionBody> Of(const Function& function,
                                         absl::Span<const Attr> call_attrs, const Graph& graph);

  std::vector<std::string> argument_names;
  std::vector<DType> argument_types;
  std::vector<BodyNode> nodes;
  std::vector<Source> results;
  std::vector<DType> result_types;
  // Indices of nodes that must run, whether or not a result needs them.
  std::vector<int> control_results;
  // Whether the function asks not to be inlined.
  bool keep_whole = false;
};

}  // namespace graphfold
