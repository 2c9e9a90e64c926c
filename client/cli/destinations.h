#pragma once

#include <cstdio>
#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"

namespace graphfold {

// A file that a command writes besides its result.
struct ReportFile {
  const char* flag;
  std::string path;
};

// Refuses if the result or a report would overwrite a file of the model, its checkpoint or
// each other, by any spelling or link. Only the result may replace the model, as a whole.
// A model that cannot be found passes, for its reader to refuse.
absl::Status CheckDestinations(const std::string& model_path, const std::string& checkpoint_prefix,
                               const std::string& result_path,
                               absl::Span<const ReportFile> reports);

// The same for another file that the command reads, such as "the samples", if there is one.
absl::Status CheckKeepsInput(absl::string_view what, const std::string& input_path,
                             const std::string& result_path, absl::Span<const ReportFile> reports);

// Where to print for people: standard output, unless one of these files goes there.
std::FILE* StreamForText(const std::string& result_path, absl::Span<const ReportFile> reports);

}  // namespace graphfold
