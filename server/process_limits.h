#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>

namespace graphfold::server {

// What the system lets this process use.
struct ProcessLimits {
  // The fewer of the CPU affinity's and of the cgroup's quota, rounded up.
  size_t cores = 1;
  // Absent unless a cgroup limits it.
  std::optional<size_t> memory_bytes;
};

// Takes the lowest limits of the process's cgroup and of those above it, in version 1 or 2.
// `root` is the folder that holds proc/ and sys/.
ProcessLimits ReadProcessLimits(const std::filesystem::path& root = "/");

// The --memory-limit that leaves the rest of the server room in a container of that size.
size_t MemoryLimitWithin(size_t container_bytes);

}  // namespace graphfold::server
