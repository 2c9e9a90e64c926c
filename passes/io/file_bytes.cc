#include "passes/io/file_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"

namespace graphfold {
namespace {

// Small enough to stay in cache between a kernel's stores and the write.
constexpr size_t kStreamBytes = size_t{256} << 10;

absl::Status WriteAll(int descriptor, absl::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return absl::ErrnoToStatus(errno, "the write failed");
    if (written > 0) bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SharedBytes> MapFile(const std::string& path) {
  const std::string failure = "cannot read " + Quoted(path);
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, failure);
  const absl::Cleanup close_file = [descriptor] { close(descriptor); };

  struct stat facts {};
  if (fstat(descriptor, &facts) != 0) return absl::ErrnoToStatus(errno, failure);
  if (!S_ISREG(facts.st_mode)) return InvalidArgument(failure, ": it is not a regular file");
  const size_t size = facts.st_size;
  if (size == 0) return SharedBytes();

  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (start == MAP_FAILED) return absl::ErrnoToStatus(errno, failure);
  return SharedBytes(std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); }),
                     absl::string_view(static_cast<const char*>(start), size));
}

absl::Status StreamTo(int descriptor, const Rope& bytes) {
  std::vector<char> scratch(std::min(kStreamBytes, bytes.size()));
  for (size_t offset = 0; offset < bytes.size(); offset += kStreamBytes) {
    const size_t size = std::min(kStreamBytes, bytes.size() - offset);
    GF_RETURN_IF_ERROR(WriteAll(descriptor, bytes.Read(offset, size, scratch.data())));
  }
  return absl::OkStatus();
}

}  // namespace graphfold
