#include "passes/ops/einsum.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace graphfold {

std::optional<DenseEinsum> DenseEinsum::Of(const Node& einsum) {
  const absl::string_view equation = einsum.StringAttr("equation").value_or("");
  const size_t comma = equation.find(',');
  if (einsum.input_count() != 2 || comma == 0 || comma == absl::string_view::npos ||
      absl::StrContains(equation, ' ')) {
    return std::nullopt;
  }
  const absl::string_view kept = equation.substr(0, comma - 1);
  const absl::string_view in = equation.substr(comma - 1, 1);
  const absl::string_view out = equation.substr(equation.size() - 1);
  for (const absl::string_view axis : {in, out}) {
    if (!absl::ascii_isalpha(axis[0]) || absl::StrContains(kept, axis)) return std::nullopt;
  }
  // A letter that repeats spreads the result over a diagonal, with zeros around it.
  for (const char axis : kept) {
    if (axis != '.' && kept.find(axis) != kept.rfind(axis)) return std::nullopt;
  }
  const bool transposed = equation == absl::StrCat(kept, in, ",", out, in, "->", kept, out);
  if (in == out ||
      (!transposed && equation != absl::StrCat(kept, in, ",", in, out, "->", kept, out)))
    return std::nullopt;
  return DenseEinsum{absl::StrContains(kept, '.') ? std::nullopt : std::optional<int>(comma),
                     transposed};
}

}  // namespace graphfold
