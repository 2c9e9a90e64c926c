#include "passes/io/paths.h"

#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/numbers.h"

namespace graphfold {
namespace {

namespace fs = std::filesystem;

// As many as Linux follows.
constexpr int kMostLinks = 40;

// Where the link `path` points, or nothing if it is no link.
std::optional<fs::path> LinkTarget(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::read_symlink(path, error);
  if (error) return std::nullopt;
  return FolderOf(path) / target;
}

bool IsSameInode(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool IsRedirectedTo(int descriptor, const fs::path& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(descriptor, &opened) == 0 && S_ISREG(opened.st_mode) &&
         stat(path.c_str(), &named) == 0 && IsSameInode(opened, named);
}

}  // namespace

fs::path ResolvedPath(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::absolute(path, error);
  // One round leaves the links that dangle, and those after "missing/..".
  for (int round = 0; round < kMostLinks; ++round) {
    fs::path next = fs::weakly_canonical(resolved, error);
    if (error) break;
    if (!next.has_filename()) next = next.parent_path();
    next = LinkTarget(next).value_or(next);
    if (next.native() == resolved.native()) break;
    resolved = next;
  }
  return resolved;
}

bool IsSameFile(const fs::path& a, const fs::path& b) {
  const fs::path first = ResolvedPath(a);
  const fs::path second = ResolvedPath(b);
  std::error_code missing;
  return first == second || fs::equivalent(first, second, missing);
}

std::optional<fs::path> PathBelow(const fs::path& folder, const fs::path& path) {
  fs::path below = ResolvedPath(path).lexically_relative(ResolvedPath(folder));
  if (below.empty() || below == "." || *below.begin() == "..") return std::nullopt;
  return below;
}

std::optional<int> DescriptorAt(const fs::path& path) {
  std::optional<fs::path> step = path;
  for (int links = 0; step && links < kMostLinks; ++links) {
    int descriptor = 0;
    if (absl::SimpleAtoi(step->filename().string(), &descriptor) &&
        IsSameFile(FolderOf(*step), "/proc/self/fd")) {
      return descriptor;
    }
    step = LinkTarget(*step);
  }
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    if (IsRedirectedTo(descriptor, path)) return descriptor;
  }
  return std::nullopt;
}

bool IsStream(const fs::path& path) {
  std::error_code missing;
  return fs::is_other(path, missing) || DescriptorAt(path).has_value();
}

}  // namespace graphfold
