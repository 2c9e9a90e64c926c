#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <vector>

#include "passes/base/errors.h"

// Where a path leads, however it is spelled. The file need not exist.

namespace graphfold {

// The absolute path without links, dots or a final slash. A link to a file that does
// not exist yet is followed too.
std::filesystem::path ResolvedPath(const std::filesystem::path& path);

// Hard links to one file are the same file.
bool IsSameFile(const std::filesystem::path& a, const std::filesystem::path& b);

// The part of `path` below `folder`, or nothing if it does not lie below it.
std::optional<std::filesystem::path> PathBelow(const std::filesystem::path& folder,
                                               const std::filesystem::path& path);

// The open descriptor that `path` stands for: that of /dev/stdout or /dev/fd/3, or
// standard output or error if it has been redirected to this file.
std::optional<int> DescriptorAt(const std::filesystem::path& path);

// Whether `path` is a pipe, a device or a descriptor, which is written to and not replaced.
bool IsStream(const std::filesystem::path& path);

inline std::filesystem::path FolderOf(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// The order in which a folder lists its files differs between machines.
template <typename Listing>
std::vector<std::filesystem::path> SortedPaths(Listing listing) {
  std::vector<std::filesystem::path> paths(begin(listing), end(listing));
  std::ranges::sort(paths);
  return paths;
}

// Runs `work`, and turns an exception from std::filesystem into a status.
template <typename Work>
auto CatchingFileErrors(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::filesystem::filesystem_error& error) {
    return absl::ErrnoToStatus(error.code().value(), Quoted(error.path1().string()));
  }
}

}  // namespace graphfold
