#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "passes/pipeline/report/text.h"

namespace graphfold {

std::string SamplesText(const v1::Verification& verification) {
  return CountText(verification.samples(), verification.seeded() ? "seeded sample" : "sample");
}

std::string DiscrepancyText(const v1::Verification::Output& output) {
  if (std::isinf(output.largest_error()))
    return "is missing, or differs in type, shape, NaNs or infinities";
  if (output.largest_error() == 0) return "is equal";
  return absl::StrFormat("is off by up to %.3g in values up to %.3g (%.1f dB)",
                         output.largest_error(), output.largest_value(), output.sqnr_db());
}

std::string VerificationText(const v1::Verification& verification, const Palette& palette) {
  constexpr size_t kMostOutputs = 8;
  if (verification.outputs().empty()) return "";
  const std::string verdict = verification.agrees()
                                  ? palette.Paint(Color::kGreen, "Verified: the outputs agree")
                                  : palette.Paint(Color::kRed, "The outputs differ");
  std::string text =
      absl::StrCat(verdict, " on ", SamplesText(verification), ", in graphfold's runtime.\n");
  std::vector<const v1::Verification::Output*> outputs;
  for (const auto& output : verification.outputs()) outputs.push_back(&output);
  std::ranges::stable_sort(outputs, {}, [](const auto* output) {
    return std::pair(output->agrees(), output->sqnr_db());
  });
  for (size_t i = 0; i < std::min(outputs.size(), kMostOutputs); ++i) {
    const std::string line =
        absl::StrCat(Printable(outputs[i]->name()), " ", DiscrepancyText(*outputs[i]));
    absl::StrAppend(&text, "  ", outputs[i]->agrees() ? line : palette.Paint(Color::kRed, line),
                    "\n");
  }
  if (outputs.size() > kMostOutputs)
    absl::StrAppend(&text, "  and ", CountText(outputs.size() - kMostOutputs), " more\n");
  return absl::StrCat(text, palette.Paint(Color::kDim, Printable(verification.criterion())), "\n");
}

}  // namespace graphfold
