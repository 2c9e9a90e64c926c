#include "passes/io/file_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"

namespace graphfold {
namespace {

// Many stripes and an odd end, in pieces that stripes cut across.
Rope Noise() {
  std::mt19937_64 random(1);
  Rope rope;
  for (int piece = 0; piece < 30; ++piece) {
    std::string bytes(1'000'003, '\0');
    for (size_t i = 0; i < bytes.size(); i += 61) bytes[i] = static_cast<char>(random());
    rope.Append(SharedBytes(std::move(bytes)));
  }
  return rope;
}

std::string PathOf(int descriptor) { return absl::StrCat("/proc/self/fd/", descriptor); }

// Writes to a file that holds `before`, through a new descriptor, and gives what it then holds.
std::string AfterWriting(const Rope& bytes, int file, int flags, const std::string& before = "") {
  EXPECT_EQ(write(file, before.data(), before.size()), before.size());
  const int descriptor = open(PathOf(file).c_str(), flags);
  EXPECT_EQ(StreamTo(descriptor, bytes, Cancellation()), absl::OkStatus());
  close(descriptor);
  const absl::StatusOr<SharedBytes> content = MapFile(PathOf(file));
  close(file);
  return std::string(content.value().view());
}

int FileInMemory() { return memfd_create("model", MFD_ALLOW_SEALING); }

TEST(StreamTo, FillsAFileInMemoryWhetherOrNotItCanBeMapped) {
  const Rope bytes = Noise();
  for (const int flags : {O_RDWR, O_WRONLY})
    EXPECT_TRUE(AfterWriting(bytes, FileInMemory(), flags) == bytes.Flatten()) << flags;
}

TEST(StreamTo, KeepsWhatAFileInMemoryHoldsBeforeOrBeyondTheBytes) {
  const Rope bytes = Noise();
  const std::string flat = bytes.Flatten();
  EXPECT_TRUE(AfterWriting(bytes, FileInMemory(), O_RDWR | O_APPEND, "log") == "log" + flat);
  const std::string longer(flat.size() + 3, 'x');
  EXPECT_TRUE(AfterWriting(bytes, FileInMemory(), O_RDWR, longer) == flat + "xxx");
}

TEST(StreamTo, FailsIfAFileInMemoryCannotGrow) {
  const int file = FileInMemory();
  ASSERT_EQ(fcntl(file, F_ADD_SEALS, F_SEAL_GROW), 0);
  EXPECT_FALSE(StreamTo(file, Noise(), Cancellation()).ok());
  close(file);
}

}  // namespace
}  // namespace graphfold
