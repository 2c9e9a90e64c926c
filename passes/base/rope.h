#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "passes/base/shared_bytes.h"

namespace graphfold {

// Bytes that are computed as they are read, such as scaled weights. Any number
// of threads may read at once.
class LazyBytes {
 public:
  virtual ~LazyBytes() = default;
  virtual size_t size() const = 0;
  // Writes bytes [offset, offset + size) to `out`. The range must lie within size().
  virtual void CopyTo(size_t offset, size_t size, char* out) const = 0;
};

// A sequence of bytes in pieces, so that a serialized model can point at weights
// where they lie. It keeps its pieces alive. Once built, any number of threads
// may read it; reading does the work of its lazy pieces.
class Rope {
 public:
  Rope() = default;
  explicit Rope(const SharedBytes& bytes) { Append(bytes); }

  void Append(const SharedBytes& bytes);
  void Append(std::shared_ptr<const LazyBytes> bytes);
  void Append(const Rope& other);
  // These two are meant for the framing between large pieces.
  void AppendCopy(absl::string_view bytes) {
    if (!bytes.empty()) bytes.copy(Extend(bytes.size()), bytes.size());
  }
  // Adds `size` bytes, at least one, for the caller to fill before it appends more.
  char* Extend(size_t size) {
    if (pieces_.empty() || pieces_.back().size() + size > pieces_.back().copied.size()) {
      MakeRoom(size);
    }
    Piece& last = pieces_.back();
    char* start = &last.copied[last.size()];
    last.end += size;
    return start;
  }

  size_t size() const { return pieces_.empty() ? 0 : pieces_.back().end; }

  // Writes bytes [offset, offset + size) to `out`. The range must lie within size().
  void CopyTo(size_t offset, size_t size, char* out) const;
  // The same range without a copy if it is stored in one piece, or else computed
  // into `scratch`, which must hold `size` bytes.
  absl::string_view Read(size_t offset, size_t size, char* scratch) const;
  std::string Flatten() const;

 private:
  // Exactly one of `lazy`, `shared` and `copied` holds the bytes.
  struct Piece {
    size_t begin = 0;
    size_t end = 0;
    std::shared_ptr<const LazyBytes> lazy;
    SharedBytes shared;
    // May have room to spare after the bytes.
    std::string copied;

    size_t size() const { return end - begin; }
    absl::string_view stored() const {
      return copied.empty() ? shared.view() : absl::string_view(copied.data(), size());
    }
  };

  void MakeRoom(size_t size);
  std::vector<Piece>::const_iterator PieceAt(size_t offset) const;

  std::vector<Piece> pieces_;
};

}  // namespace graphfold
