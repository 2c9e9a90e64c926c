#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/graph/graph.h"

namespace graphfold {

// A node of a function as it is stored, with its inputs still as text.
struct FunctionNode {
  absl::string_view name;
  absl::string_view op;
  absl::string_view device;
  std::vector<absl::string_view> inputs;
  Attrs attrs;
};

// The nodes of `function`, as views of its bytes.
absl::StatusOr<std::vector<FunctionNode>> ReadFunctionNodes(const Function& function);

// The functions that the nodes of `graph` call or name, directly or through
// other functions or as their gradients, in library order.
std::vector<const Function*> NeededFunctions(const Graph& graph);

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
