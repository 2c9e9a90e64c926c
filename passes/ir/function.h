#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "passes/base/shared_bytes.h"
#include "passes/ir/graph.h"

namespace graphfold {

namespace tf {
class FunctionDef;
}

// A function as a graph, which passes treat as they do the main one.
struct Body {
  // Whether `node` is none of those below.
  bool Computes(const Node& node) const {
    return node.op() != Op::k_Arg && node.op() != Op::k_Retval && &node != effects;
  }

  Graph graph;
  // Fed _Arg nodes and requested _Retval nodes, in order. The attribute `index` is the place that
  // each had when the function was read, and `shape`, if any, is that of an argument.
  NodeList arguments;
  NodeList results;
  // A requested NoOp that waits for what must run, whether or not a result needs it.
  const Node* effects = nullptr;
};

// What the nodes of a function add up to.
struct FunctionSummary {
  bool is_damaged = false;
  size_t nodes = 0;
  size_t weight_bytes = 0;
  absl::btree_map<std::string, size_t> op_counts;
  // Its ops, and the functions and strings in its attributes, any of which may name a function.
  std::vector<std::string> mentions;
};

// A SavedModel has hundreds of functions that nothing reaches. So each stays as its bytes until
// it is needed, and is written back as those unless its body is edited.
struct Function {
  std::string name;
  // A FunctionDef. For a copy, that of the original.
  SharedBytes def;
  bool is_copy = false;
  bool is_edited = false;

  // These are filled in on demand by io/graph_def/function_def.h.
  //
  // All of `def` but its nodes.
  std::shared_ptr<const tf::FunctionDef> head;
  std::optional<FunctionSummary> summary;
  // Null if it cannot be made a graph.
  std::optional<std::unique_ptr<Body>> body;
};

// Names the function that computes the gradient of a function or of an op.
struct Gradient {
  // The function, or what a node's `_gradient_op_type` says.
  std::string of;
  std::string function;
  // The whole field of the FunctionDefLibrary.
  SharedBytes field;
};

// The functions of a module. Each stays at one address, also once it is dropped.
class Library {
 public:
  // Replaces a function of the same name.
  Function& Put(Function function);
  // Adds a copy of `original`, whose body has been read, under a free name that ends in `suffix`
  // and a number.
  Function& AddCopy(const Function& original, absl::string_view suffix);
  // The number that the next such copy would get.
  int NextCopyNumber(const Function& original, absl::string_view suffix) const;
  // Drops the other functions, and the gradients of other functions and ops.
  void KeepOnly(absl::FunctionRef<bool(absl::string_view name)> is_needed);

  // Null if there is none.
  Function* Find(absl::string_view name) const;
  // In file order.
  const std::vector<Function*>& functions() const { return functions_; }

  // The functions that a loader calls by name, which are needed even if no graph names them.
  std::vector<std::string> exported;
  std::vector<Gradient> gradients;
  // Fields that graphfold does not know, serialized.
  std::string other_fields;

 private:
  std::vector<std::unique_ptr<Function>> storage_;
  std::vector<Function*> functions_;
  absl::flat_hash_map<std::string, Function*> by_name_;
};

// A graph with the functions that it may call.
struct Module {
  Graph graph;
  Library library;
  // The GraphDef's fields other than nodes and library, serialized.
  std::string other_fields;
};

}  // namespace graphfold
