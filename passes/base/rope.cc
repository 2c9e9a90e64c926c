#include "passes/base/rope.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace graphfold {
namespace {

// Below this, a piece of its own costs more than a copy.
constexpr size_t kSmallestPiece = 1024;
// Keeps a growing piece from being moved again and again.
constexpr size_t kLargestCopiedPiece = size_t{256} << 10;

}  // namespace

void Rope::Append(const SharedBytes& bytes) {
  if (bytes.size() < kSmallestPiece) return AppendCopy(bytes.view());
  pieces_.push_back({.begin = size(), .end = size() + bytes.size(), .shared = bytes});
}

void Rope::Append(std::shared_ptr<const LazyBytes> bytes) {
  const size_t length = bytes->size();
  if (length > 0)
    pieces_.push_back({.begin = size(), .end = size() + length, .lazy = std::move(bytes)});
}

void Rope::Append(const Rope& other) {
  for (const Piece& piece : other.pieces_) {
    if (piece.lazy) {
      Append(piece.lazy);
    } else if (piece.copied.empty()) {
      Append(piece.shared);
    } else {
      AppendCopy(piece.stored());
    }
  }
}

void Rope::MakeRoom(size_t size) {
  const bool follows_copy = !pieces_.empty() && !pieces_.back().copied.empty();
  const size_t needed = (follows_copy ? pieces_.back().size() : 0) + size;
  if (!follows_copy || needed > kLargestCopiedPiece) {
    pieces_.push_back({.begin = this->size(), .end = this->size()});
  }
  pieces_.back().copied.resize(std::max(size, std::min(2 * needed, kLargestCopiedPiece)));
}

std::vector<Rope::Piece>::const_iterator Rope::PieceAt(size_t offset) const {
  return std::partition_point(pieces_.begin(), pieces_.end(),
                              [offset](const Piece& piece) { return piece.end <= offset; });
}

void Rope::CopyTo(size_t offset, size_t size, char* out) const {
  const size_t end = offset + size;
  for (auto piece = PieceAt(offset); offset < end; ++piece) {
    const size_t within = offset - piece->begin;
    const size_t length = std::min(end, piece->end) - offset;
    if (piece->lazy) {
      piece->lazy->CopyTo(within, length, out);
    } else {
      std::memcpy(out, piece->stored().data() + within, length);
    }
    offset += length;
    out += length;
  }
}

absl::string_view Rope::Read(size_t offset, size_t size, char* scratch) const {
  const auto piece = PieceAt(offset);
  if (piece != pieces_.end() && !piece->lazy && offset + size <= piece->end) {
    return piece->stored().substr(offset - piece->begin, size);
  }
  CopyTo(offset, size, scratch);
  return {scratch, size};
}

std::string Rope::Flatten() const {
  std::string bytes(size(), '\0');
  CopyTo(0, bytes.size(), bytes.data());
  return bytes;
}

}  // namespace graphfold
