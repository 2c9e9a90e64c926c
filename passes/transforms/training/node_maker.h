#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "passes/rewrite/rewriter.h"

namespace graphfold {

// Adds nodes under one name scope, on one device, that compute in one type.
// Each `name` is relative to the scope.
class NodeMaker {
 public:
  NodeMaker(Rewriter& rewriter, absl::string_view scope, absl::string_view device, DType dtype)
      : rewriter_(rewriter), scope_(scope), device_(device), dtype_(dtype) {}

  const Node& Add(absl::string_view name, Operation operation) const;

  // An op of the maker's type, with no other attribute.
  Value Apply(Op op, absl::string_view name, std::vector<Value> inputs) const;
  Value Scalar(absl::string_view name, double value) const;
  Value Ints(absl::string_view name, absl::Span<const int64_t> values) const;
  Value Reshape(absl::string_view name, Value input, const Shape& shape) const;
  // `vector` itself if `shape` has one axis.
  Value Shaped(absl::string_view name, Value vector, const Shape& shape) const;
  // Mean, Min or Max.
  Value Reduce(Op op, absl::string_view name, Value input, Value axes, bool keep_dims) const;
  // `input` itself if the types are the same.
  Value Cast(absl::string_view name, Value input, DType from, DType to) const;

 private:
  Rewriter& rewriter_;
  std::string scope_;
  absl::string_view device_;
  DType dtype_;
};

// `name` up to its last slash; empty if it has none.
absl::string_view ScopeOf(absl::string_view name);
// "scope/name", or `name` if the scope is empty.
std::string InScope(absl::string_view scope, absl::string_view name);

}  // namespace graphfold
