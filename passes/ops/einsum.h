#pragma once

#include <optional>
#include <vector>

#include "absl/strings/string_view.h"
#include "passes/ops/shape_facts.h"

namespace graphfold {

// The labels of an Einsum's axes, as views of its equation.
struct EinsumLabels {
  // Nothing unless the equation has a term for each input, and one for the output.
  static std::optional<EinsumLabels> Of(const Node& einsum);

  std::vector<absl::string_view> inputs;
  absl::string_view output;
};

// The shape rule of Einsum.
PartialShape EinsumShape(const Operands& operands);

// How many products an Einsum sums for each element of its output; negative if that is not known.
int64_t EinsumTerms(const Operands& operands);

// An Einsum that multiplies the last axes of its first input by weights, as "abc,cd->abd",
// "...c,dc->...d" and attention's "abc,cde->abde" and "abcd,cde->abe" do.
struct DenseEinsum {
  // Nothing for any other equation.
  static std::optional<DenseEinsum> Of(const Node& einsum);

  // How many axes of the weights are axes of the output.
  int output_axes = 1;
  // Whether the weights are a matrix [out, in].
  bool weights_transposed = false;
};

}  // namespace graphfold
