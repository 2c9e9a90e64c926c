#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"
#include "passes/base/rope.h"

namespace graphfold {

// The CRC-32C of `bytes`, as LevelDB's tables and TensorFlow's checkpoints store it.
uint32_t StoredChecksum(absl::string_view bytes);

// Bytes that are summed as they are written, which spares the weights a pass of their own.
class SummedBytes final : public LazyBytes {
 public:
  explicit SummedBytes(Rope bytes) : bytes_(std::move(bytes)) {}

  size_t size() const override { return bytes_.size(); }
  void CopyTo(size_t offset, size_t size, char* out) const override;

  // StoredChecksum() of all the bytes. It reads those that nobody has read yet.
  uint32_t Checksum() const;

 private:
  struct Range {
    size_t size;
    uint32_t remainder;
  };

  Rope bytes_;
  mutable std::mutex mutex_;
  // By offset, since several threads write one file.
  mutable std::map<size_t, Range> ranges_;
};

// A file that holds the checksums of earlier ones, and so is made only when it is first read.
class DeferredBytes final : public LazyBytes {
 public:
  // `make` must give `size` bytes.
  DeferredBytes(size_t size, std::function<std::string()> make)
      : size_(size), make_(std::move(make)) {}

  size_t size() const override { return size_; }
  void CopyTo(size_t offset, size_t size, char* out) const override;

 private:
  size_t size_;
  std::function<std::string()> make_;
  mutable std::once_flag is_made_;
  mutable std::string bytes_;
};

}  // namespace graphfold
