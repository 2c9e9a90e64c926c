#pragma once

#include <optional>

#include "passes/rewrite/pass_context.h"

namespace graphfold {

// A value whose elements are all one known number, though its shape may vary from run to run:
// ZerosLike(x) + 1, or the mask of a dropout that keeps everything.
struct UniformValue {
  static std::optional<UniformValue> Of(Value value, PassContext& context);

  double number() const;

  // A scalar.
  Tensor element;
  // Whether all of it is one element.
  bool is_scalar = false;
  // A value whose shape it is known to have, if any.
  std::optional<Value> shaped_like;
  // The random numbers that make no difference to it, if any.
  const Node* draw = nullptr;
};

// The input of `node` that is its result: the x of x + 0, x - 0, x * 1, x / 1 and
// Select(true, x, y), unless another input broadcasts it or must go on being read.
struct DecisiveInput {
  static std::optional<DecisiveInput> Of(const Node& node, PassContext& context);

  int slot;
  // The zeros, the ones or the condition.
  UniformValue uniform;
};

}  // namespace graphfold
