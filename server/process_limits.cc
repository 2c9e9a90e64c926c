#include "server/process_limits.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace graphfold::server {
namespace {

using std::filesystem::path;

// The program, its threads and its log.
constexpr size_t kFixedBytes = size_t{100} << 20;
// Less would leave a model no room beside the default --budget-base.
constexpr size_t kLeastMemoryLimit = size_t{128} << 20;
// Version 1 spells "no limit" as a number near 2^63.
constexpr size_t kNoLimit = size_t{1} << 50;

// The folders of the cgroups that hold this process and may have `controller`, up to the top.
// In a container only the top may exist, and is then the container's own.
std::vector<path> CgroupFolders(const path& root, const std::string& controller) {
  std::vector<path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // A line is ID:CONTROLLERS:PATH, where version 2 names no controllers.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    const bool is_version_1 = std::ranges::count(controllers, controller) > 0;
    if (!is_version_1 && !fields[1].empty()) continue;
    folders.push_back(root / "sys/fs/cgroup" / (is_version_1 ? controller : ""));
    for (const path& name : path(fields[2]).relative_path()) {
      folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

// The positive numbers that `file` starts with. So "max" and -1, which mean no limit, give none.
std::vector<size_t> NumbersIn(const path& file) {
  std::vector<size_t> numbers;
  std::ifstream text(file);
  for (int64_t number = 0; text >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

std::optional<size_t> CoresOfQuota(const path& folder) {
  std::vector<size_t> quota_and_period;
  for (const char* name : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    for (const size_t number : NumbersIn(folder / name)) quota_and_period.push_back(number);
  }
  if (quota_and_period.size() != 2) return std::nullopt;
  return 1 + (quota_and_period[0] - 1) / quota_and_period[1];
}

size_t CoresOfAffinity() {
  cpu_set_t allowed;
  // It fails on a machine with more cores than the set holds.
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return CPU_SETSIZE;
  return CPU_COUNT(&allowed);
}

}  // namespace

ProcessLimits ReadProcessLimits(const path& root) {
  ProcessLimits limits{.cores = CoresOfAffinity()};
  for (const path& folder : CgroupFolders(root, "cpu")) {
    limits.cores = std::min(limits.cores, CoresOfQuota(folder).value_or(limits.cores));
  }
  for (const path& folder : CgroupFolders(root, "memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      for (const size_t bytes : NumbersIn(folder / name)) {
        if (bytes < limits.memory_bytes.value_or(kNoLimit)) limits.memory_bytes = bytes;
      }
    }
  }
  return limits;
}

size_t MemoryLimitWithin(size_t container_bytes) {
  // gRPC's buffers may take a quarter on top of the limit.
  const size_t room = container_bytes - std::min(container_bytes, kFixedBytes);
  return std::max(kLeastMemoryLimit, room / 5 * 4);
}

}  // namespace graphfold::server
