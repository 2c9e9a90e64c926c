#include "passes/io/checkpoint/checksums.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <bit>
#include <vector>

namespace graphfold {
namespace {

// Polynomials are reflected, so the highest bit is the constant term.
constexpr uint32_t kCastagnoli = 0x82f63b78;
constexpr uint32_t kOne = 1U << 31;
constexpr uint32_t kInitialRemainder = ~0U;

uint32_t Extend(uint32_t remainder, absl::string_view bytes) {
  constexpr size_t kMostAtOnce = size_t{1} << 30;
  while (!bytes.empty()) {
    const absl::string_view piece = bytes.substr(0, kMostAtOnce);
    remainder = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(piece.data())),
                            static_cast<int>(piece.size()), remainder);
    bytes.remove_prefix(piece.size());
  }
  return remainder;
}

uint32_t Multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (uint32_t term = kOne; term != 0; term >>= 1) {
    if ((a & term) != 0) product ^= b;
    b = (b >> 1) ^ ((b & 1) * kCastagnoli);
  }
  return product;
}

// A CRC is linear: Extend(r, bytes) is ExtendByZeros(r, size) ^ Extend(0, bytes).
uint32_t ExtendByZeros(uint32_t remainder, size_t size) {
  for (uint32_t power = kOne >> 8; size != 0; size >>= 1) {
    if ((size & 1) != 0) remainder = Multiply(remainder, power);
    power = Multiply(power, power);
  }
  return remainder;
}

uint32_t Masked(uint32_t remainder) { return std::rotr(~remainder, 15) + 0xa282ead8U; }

}  // namespace

uint32_t StoredChecksum(absl::string_view bytes) {
  return Masked(Extend(kInitialRemainder, bytes));
}

void SummedBytes::CopyTo(size_t offset, size_t size, char* out) const {
  if (size == 0) return;
  bytes_.CopyTo(offset, size, out);
  const Range range = {size, Extend(0, {out, size})};
  const std::scoped_lock lock(mutex_);
  ranges_.emplace(offset, range);
}

uint32_t SummedBytes::Checksum() const {
  constexpr size_t kScratchBytes = size_t{256} << 10;
  const std::scoped_lock lock(mutex_);
  std::vector<char> scratch;
  uint32_t remainder = kInitialRemainder;
  for (size_t offset = 0; offset < size();) {
    auto next = ranges_.lower_bound(offset);
    const size_t unread = (next == ranges_.end() ? size() : next->first) - offset;
    if (unread > 0) {
      scratch.resize(std::min(unread, kScratchBytes));
      const absl::string_view piece = bytes_.Read(offset, scratch.size(), scratch.data());
      next = ranges_.emplace(offset, Range{piece.size(), Extend(0, piece)}).first;
    }
    remainder = ExtendByZeros(remainder, next->second.size) ^ next->second.remainder;
    offset += next->second.size;
  }
  return Masked(remainder);
}

void DeferredBytes::CopyTo(size_t offset, size_t size, char* out) const {
  std::call_once(is_made_, [this] { bytes_ = make_(); });
  bytes_.copy(out, size, offset);
}

}  // namespace graphfold
