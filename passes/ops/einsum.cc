#include "passes/ops/einsum.h"

#include <algorithm>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace graphfold {
namespace {

constexpr absl::string_view kEllipsis = "...";
// TensorFlow's highest rank, and an ellipsis.
constexpr size_t kLongestTerm = 257;

// Letters, with at most one ellipsis among them.
bool IsTerm(absl::string_view term) {
  const size_t dots = std::ranges::count_if(term, [](char c) { return !absl::ascii_isalpha(c); });
  return term.size() <= kLongestTerm &&
         dots == (absl::StrContains(term, kEllipsis) ? kEllipsis.size() : 0);
}

// What the inputs say of each label.
struct LabelSizes {
  LabelSizes(const EinsumLabels& labels, const Operands& in) {
    for (int slot = 0; slot < std::ssize(labels.inputs); ++slot)
      Learn(labels.inputs[slot], in.shape(slot));
  }

  void Learn(absl::string_view term, const PartialShape& shape) {
    const size_t dots = term.find(kEllipsis);
    const bool has_ellipsis = dots != absl::string_view::npos;
    const size_t letters = term.size() - (has_ellipsis ? kEllipsis.size() : 0);
    if (!shape || shape->size() < letters || (!has_ellipsis && shape->size() > letters)) {
      if (has_ellipsis) ellipsis.reset();
      return;
    }
    for (size_t i = 0; i < term.size(); ++i) {
      if (term[i] == '.') continue;
      const int64_t size = (*shape)[i < dots ? i : shape->size() - (term.size() - i)];
      if (size >= 0 || Of(term[i]) == kUnknownSize) sizes[term[i]] = size;
    }
    if (!has_ellipsis) return;
    const Shape covered(shape->begin() + dots, shape->end() - (letters - dots));
    ellipsis = BroadcastAssumingValid(ellipsis, covered);
  }

  int64_t Of(char label) const { return sizes.contains(label) ? sizes.at(label) : kUnknownSize; }

  absl::flat_hash_map<char, int64_t> sizes;
  PartialShape ellipsis = Shape();
};

// A letter that repeats takes a diagonal, or spreads the result over one.
bool RepeatsLetter(absl::string_view term) {
  return std::ranges::any_of(term,
                             [&](char c) { return c != '.' && term.find(c) != term.rfind(c); });
}

}  // namespace

std::optional<EinsumLabels> EinsumLabels::Of(const Node& einsum) {
  const std::vector<absl::string_view> sides =
      absl::StrSplit(einsum.StringAttr("equation").value_or(""), "->");
  if (sides.size() != 2) return std::nullopt;
  const EinsumLabels labels = {absl::StrSplit(sides[0], ','), sides[1]};
  const bool is_valid = std::ssize(labels.inputs) == einsum.input_count() &&
                        std::ranges::all_of(labels.inputs, IsTerm) && IsTerm(labels.output);
  return is_valid ? std::optional(labels) : std::nullopt;
}

PartialShape EinsumShape(const Operands& in) {
  const std::optional<EinsumLabels> labels = EinsumLabels::Of(in.node);
  if (!labels) return std::nullopt;
  const LabelSizes known(*labels, in);
  Shape shape;
  for (const char label : labels->output) {
    if (label != '.') shape.push_back(known.Of(label));
  }
  const size_t dots = labels->output.find(kEllipsis);
  if (dots == absl::string_view::npos) return shape;
  if (!known.ellipsis) return std::nullopt;
  shape.insert(shape.begin() + dots, known.ellipsis->begin(), known.ellipsis->end());
  return shape;
}

int64_t EinsumTerms(const Operands& in) {
  const std::optional<EinsumLabels> labels = EinsumLabels::Of(in.node);
  if (!labels) return kUnknownSize;
  const LabelSizes known(*labels, in);
  int64_t terms = 1;
  for (const char label : labels->inputs.front()) {
    if (label != '.' && !absl::StrContains(labels->output, label))
      terms = MultiplySizes(terms, known.Of(label));
  }
  return terms;
}

std::optional<DenseEinsum> DenseEinsum::Of(const Node& einsum) {
  const std::optional<EinsumLabels> labels = EinsumLabels::Of(einsum);
  if (!labels || labels->inputs.size() != 2) return std::nullopt;
  const absl::string_view data = labels->inputs[0];
  const size_t kept = std::ranges::mismatch(data, labels->output).in1 - data.begin();
  const absl::string_view ins = data.substr(kept);
  const absl::string_view outs = labels->output.substr(kept);
  const std::string weights = absl::StrCat(ins, outs);
  if (ins.empty() || outs.empty() || absl::StrContains(weights, '.') ||
      RepeatsLetter(absl::StrCat(data, outs))) {
    return std::nullopt;
  }
  if (labels->inputs[1] == weights) return DenseEinsum{static_cast<int>(outs.size())};
  const bool is_transposed = weights.size() == 2 && labels->inputs[1] == absl::StrCat(outs, ins);
  return is_transposed ? std::optional(DenseEinsum{1, true}) : std::nullopt;
}

}  // namespace graphfold
