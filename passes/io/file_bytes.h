#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/base/cancellation.h"
#include "passes/base/rope.h"
#include "passes/base/shared_bytes.h"

namespace graphfold {

// A file takes one write at a time. Meanwhile a second thread scales the next, or fills a mapping.
inline constexpr size_t kWriters = 2;

// The bytes of the regular file `path`, mapped read-only. They stay valid if the
// file is replaced or deleted, but nobody may shorten it while they are in use.
absl::StatusOr<SharedBytes> MapFile(const std::string& path);

// Writes all of `bytes` to `descriptor`, from its position on. Lazy pieces pass through a small
// buffer, so they never need memory of their own.
absl::Status StreamTo(int descriptor, const Rope& bytes, const Cancellation& cancellation,
                      size_t writers = kWriters);

absl::Status FirstFailure(const std::vector<absl::Status>& statuses);

}  // namespace graphfold
