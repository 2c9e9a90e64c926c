#pragma once

#include <optional>
#include <vector>

#include "passes/analysis/refusal.h"
#include "passes/rewrite/pass_context.h"
#include "passes/transforms/affine/affine.h"
#include "passes/transforms/affine/scope.h"

namespace graphfold {

// A node that scales or shifts one varying input by constants: a batch norm in
// inference mode, constant arithmetic, or, as a step that does neither, an
// Identity or a Cast between floats.
struct Step {
  Value input() const { return node->input(data_slot); }

  const Node* node = nullptr;
  int data_slot = 0;
  Affine affine;
  // Of its input and its output, which differ only for a Cast.
  DType input_dtype = DType::kInvalid;
  DType dtype = DType::kInvalid;
  // Of its constants; see ConstantValue.
  NodeList anchors;
  // A batch-norm op, or the heart of one that is spelled as arithmetic.
  bool is_batch_norm = false;
  // Of a batch norm; see StatisticsOf().
  const void* statistics = nullptr;
};

// Nothing if `node` is no such op at all; a refusal if it is, but cannot be used.
std::optional<OrRefusal<Step>> StepOf(const Node& node, const FoldScope& scope,
                                      PassContext& context);

// The readers of `value`, but for those that read only its shape.
std::vector<Link> ValueReaders(Value value);

// Why `value` may not change, if it matters to anything but `reader`.
std::optional<Refusal> ChangeRefusal(Value value, const Node& reader);

// Steps in a row, each of which only the next one reads. They run along one axis,
// and end in the type that they began in, with only wider types in between.
using Chain = std::vector<Step>;

// The longest chain that begins with `first`, which may be empty.
Chain ChainFrom(Step first, const FoldScope& scope, PassContext& context);

// What `steps`, part of a chain, do together.
Affine Composed(absl::Span<const Step> steps);

}  // namespace graphfold
