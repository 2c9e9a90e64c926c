#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "passes/ir/attr.h"

namespace graphfold {

// Reads "false", "0.5" or "[[1, 2], [3, 4]]" as a tensor that fits `declared`. A
// single value fills a shape that is known.
absl::StatusOr<Tensor> ParseLiteral(absl::string_view text, DType dtype,
                                    const PartialShape& declared);

}  // namespace graphfold
