#include "passes/io/small_file.h"

#include <cerrno>
#include <fstream>
#include <sstream>

#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/file_bytes.h"

namespace graphfold {
namespace {

constexpr size_t kLargestSmallFile = size_t{16} << 20;

}  // namespace

absl::StatusOr<std::string> ReadSmallFile(const std::string& path) {
  // The mapping only refuses what is no regular file and gives the size. Its bytes are not touched.
  GF_ASSIGN_OR_RETURN(const SharedBytes mapping, MapFile(path));
  if (mapping.size() > kLargestSmallFile) {
    return InvalidArgument(Quoted(path), " has more than ", kLargestSmallFile >> 20, " MiB");
  }
  const std::ifstream file(path);
  if (!file) return absl::ErrnoToStatus(errno, "cannot read " + Quoted(path));
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

}  // namespace graphfold
