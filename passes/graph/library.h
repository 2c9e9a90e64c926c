#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "passes/base/shared_bytes.h"

namespace graphfold {

// What the nodes of a function add up to.
struct FunctionSummary {
  bool is_damaged = false;
  size_t nodes = 0;
  size_t weight_bytes = 0;
  absl::btree_map<std::string, size_t> op_counts;
  // Its ops, and the functions and strings in its attributes, any of which may name a function.
  std::vector<std::string> mentions;
};

// A function stays serialized until a pass needs its body; see io/function_def.h.
struct Function {
  std::string name;
  SharedBytes def;
  // Filled in by SummaryOf(), for all copies.
  std::shared_ptr<std::optional<FunctionSummary>> summary =
      std::make_shared<std::optional<FunctionSummary>>();
};

// Names the function that computes the gradient of a function or of an op.
struct Gradient {
  // The function, or what a node's `_gradient_op_type` says.
  std::string of;
  std::string function;
  // The whole field of the FunctionDefLibrary.
  SharedBytes field;
};

// The functions of a graph, in file order.
class Library {
 public:
  // Replaces a function of the same name.
  void Put(Function function) {
    const auto [entry, is_new] = index_.try_emplace(function.name, functions_.size());
    if (is_new) functions_.emplace_back();
    functions_[entry->second] = std::move(function);
  }

  const Function* Find(absl::string_view name) const {
    const auto entry = index_.find(name);
    return entry == index_.end() ? nullptr : &functions_[entry->second];
  }

  const std::vector<Function>& functions() const { return functions_; }

  std::vector<Gradient> gradients;
  // Fields that graphfold does not know, serialized.
  std::string other_fields;

 private:
  std::vector<Function> functions_;
  absl::flat_hash_map<std::string, size_t> index_;
};

}  // namespace graphfold
