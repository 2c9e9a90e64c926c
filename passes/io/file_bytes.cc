#include "passes/io/file_bytes.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <memory>
#include <optional>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/threads.h"

namespace graphfold {
namespace {

// Small enough to stay in cache between a kernel's stores and the write.
constexpr size_t kStreamBytes = size_t{256} << 10;
// What a writer takes on at a time. Each end of a mapping interrupts the other threads.
constexpr size_t kStripeBytes = size_t{2} << 20;

// Without an offset, it writes at the descriptor's own position.
absl::Status WriteAll(int descriptor, absl::string_view bytes, std::optional<size_t> offset) {
  for (size_t done = 0; done < bytes.size();) {
    const absl::string_view rest = bytes.substr(done);
    const ssize_t written =
        offset ? pwrite(descriptor, rest.data(), rest.size(), static_cast<off_t>(*offset + done))
               : write(descriptor, rest.data(), rest.size());
    if (written < 0 && errno != EINTR) return absl::ErrnoToStatus(errno, "the write failed");
    if (written > 0) done += written;
  }
  return absl::OkStatus();
}

// A file that is opened for appending ignores the offsets of writes.
bool TakesWritesInAnyOrder(int descriptor) {
  return lseek(descriptor, 0, SEEK_CUR) == 0 && (fcntl(descriptor, F_GETFL) & O_APPEND) == 0;
}

// Makes the file reach to `size`, if it lies in memory. There, most of a write is spent on getting
// pages, under the file's lock, which a mapping does not need. A disk could still refuse a page
// after it was mapped, and that would be a signal.
bool PrepareForMapping(int descriptor, size_t size) {
  struct statfs system {};
  return fstatfs(descriptor, &system) == 0 && system.f_type == TMPFS_MAGIC &&
         fallocate(descriptor, 0, static_cast<off_t>(size - 1), 1) == 0;
}

// False if the pages cannot be had. A write then does the work, or says why.
bool WriteThroughMapping(int descriptor, const Rope& bytes, size_t offset, size_t size) {
  void* start = mmap(nullptr, size, PROT_WRITE, MAP_SHARED, descriptor, static_cast<off_t>(offset));
  if (start == MAP_FAILED) return false;
  const absl::Cleanup unmap = [=] { munmap(start, size); };
  // Otherwise each page would be moved to the list of active ones as it is unmapped.
  madvise(start, size, MADV_SEQUENTIAL);
  if (madvise(start, size, MADV_POPULATE_WRITE) != 0) return false;
  bytes.CopyTo(offset, size, static_cast<char*>(start));
  return true;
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

absl::Status FirstFailure(const std::vector<absl::Status>& statuses) {
  absl::Status first;
  for (const absl::Status& status : statuses) first.Update(status);
  return first;
}

absl::Status StreamTo(int descriptor, const Rope& bytes, const Cancellation& cancellation,
                      size_t writers) {
  const bool in_parallel =
      writers > 1 && bytes.size() > kStripeBytes && TakesWritesInAnyOrder(descriptor);
  const bool may_map = in_parallel && PrepareForMapping(descriptor, bytes.size());
  std::atomic<size_t> next = 0;
  const auto write_stripes = [&](bool maps) -> absl::Status {
    std::vector<char> scratch(std::min(kStreamBytes, bytes.size()));
    while (true) {
      GF_RETURN_IF_ERROR(cancellation.Check());
      const size_t begin = next.fetch_add(kStripeBytes);
      if (begin >= bytes.size()) return absl::OkStatus();
      const size_t end = std::min(begin + kStripeBytes, bytes.size());
      if (maps && WriteThroughMapping(descriptor, bytes, begin, end - begin)) continue;
      for (size_t offset = begin; offset < end; offset += kStreamBytes) {
        const absl::string_view piece =
            bytes.Read(offset, std::min(kStreamBytes, end - offset), scratch.data());
        GF_RETURN_IF_ERROR(
            WriteAll(descriptor, piece, in_parallel ? std::optional(offset) : std::nullopt));
      }
    }
  };
  std::vector<absl::Status> statuses(in_parallel ? writers : 1);
  RunOnNewThreads(statuses.size(), [&](size_t writer) {
    statuses[writer] = write_stripes(/*maps=*/may_map && writer > 0);
  });
  // Whoever shares the descriptor goes on after these bytes.
  if (in_parallel) lseek(descriptor, static_cast<off_t>(bytes.size()), SEEK_SET);
  return FirstFailure(statuses);
}

}  // namespace graphfold
