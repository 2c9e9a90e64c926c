#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "graphfold/tf/graph.pb.h"
#include "passes/ir/function.h"

// What reading and writing a function's body both need to know of signatures.
namespace graphfold {

// All of a function but its nodes, which may hold weights.
const tf::FunctionDef& HeadOf(Function& function);

// The attributes of one call, with the defaults of the function's signature.
class Binding {
 public:
  Binding(const tf::OpDef& signature, absl::Span<const Attr> given)
      : signature_(signature), given_(given) {}

  absl::StatusOr<std::vector<DType>> TypesOf(const tf::OpDef::ArgDef& arg) const;
  // `value`, with the call's attributes in place of those that stand for them.
  absl::StatusOr<AttrValue> Substituted(const AttrValue& value) const;

 private:
  absl::StatusOr<AttrValue> Find(absl::string_view name) const;

  const tf::OpDef& signature_;
  absl::Span<const Attr> given_;
};

// Inside a function, an edge names the output that it reads: one tensor, or a list of them.
struct NamedOutput {
  absl::string_view name;
  int first_port = 0;
  int count = 0;
};

// Those of `node`, which may call a function directly. Empty for a custom op.
std::vector<NamedOutput> NamedOutputsOf(const Node& node, const Library& library);

}  // namespace graphfold
