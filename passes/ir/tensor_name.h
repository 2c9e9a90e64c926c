#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "passes/ir/graph.h"

namespace graphfold {

// "a", "a:1" or "^a", taken apart.
struct TensorName {
  static constexpr int kControlPort = -1;

  absl::string_view node;
  int port = 0;

  bool operator==(const TensorName&) const = default;
};

TensorName ParseTensorName(absl::string_view text);
std::string Spell(TensorName name);
inline std::string Spell(Value value) { return Spell({value.node->name(), value.port}); }

// The value that a user means by "a" or "a:1". InvalidArgument, with the nearest
// name, if there is none; `role` says what it was meant as, such as "output".
absl::StatusOr<Value> FindValue(const Graph& graph, absl::string_view name, absl::string_view role);

}  // namespace graphfold
