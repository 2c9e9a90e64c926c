#include "server/process_limits.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <string>

namespace graphfold::server {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

// `memberships` is /proc/self/cgroup, and `files` lie under /sys/fs/cgroup.
ProcessLimits LimitsWith(const std::string& memberships,
                         const std::map<std::string, std::string>& files) {
  const std::filesystem::path root = testing::TempDir() + "cgroups" + std::to_string(getpid());
  const auto write = [](const std::filesystem::path& file, const std::string& text) {
    create_directories(file.parent_path());
    std::ofstream(file) << text << "\n";
  };
  write(root / "proc/self/cgroup", memberships);
  for (const auto& [name, text] : files) write(root / "sys/fs/cgroup" / name, text);
  const ProcessLimits limits = ReadProcessLimits(root);
  remove_all(root);
  return limits;
}

size_t AllCores() { return LimitsWith("", {}).cores; }

TEST(ProcessLimits, AreTheLowestOnTheWayToTheTop) {
  const ProcessLimits limits = LimitsWith("0::/pod/app", {{"pod/cpu.max", "50000 100000"},
                                                          {"pod/app/cpu.max", "max 100000"},
                                                          {"pod/memory.max", "2000"},
                                                          {"pod/app/memory.max", "3000"},
                                                          {"other/memory.max", "1000"}});
  EXPECT_EQ(limits.cores, 1);
  EXPECT_EQ(limits.memory_bytes, 2000);
}

TEST(ProcessLimits, RoundAQuotaUp) {
  EXPECT_EQ(LimitsWith("0::/", {{"cpu.max", "110000 100000"}}).cores,
            std::min<size_t>(2, AllCores()));
}

TEST(ProcessLimits, ComeFromAContainerOfVersion1ThatSeesOnlyItsOwnFolder) {
  const ProcessLimits limits = LimitsWith("4:memory:/docker/1\n2:cpu,cpuacct:/docker/1\n0::/",
                                          {{"cpu/cpu.cfs_quota_us", "100000"},
                                           {"cpu/cpu.cfs_period_us", "100000"},
                                           {"memory/memory.limit_in_bytes", "4096"}});
  EXPECT_EQ(limits.cores, 1);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(ProcessLimits, KnowEachSpellingOfNone) {
  const ProcessLimits limits = LimitsWith("4:memory:/\n2:cpu:/\n0::/",
                                          {{"cpu/cpu.cfs_quota_us", "-1"},
                                           {"cpu/cpu.cfs_period_us", "100000"},
                                           {"memory/memory.limit_in_bytes", "9223372036854771712"},
                                           {"cpu.max", "max 100000"},
                                           {"memory.max", "max"}});
  EXPECT_EQ(limits.cores, AllCores());
  EXPECT_EQ(limits.memory_bytes, std::nullopt);
}

TEST(ProcessLimits, LeaveTheRestOfTheServerRoom) {
  EXPECT_EQ(MemoryLimitWithin(740 * kMiB), 512 * kMiB);
  EXPECT_EQ(MemoryLimitWithin(50 * kMiB), 128 * kMiB);
}

}  // namespace
}  // namespace graphfold::server
