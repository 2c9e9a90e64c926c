#pragma once

#include <cstdint>
#include <cstring>

#include "absl/strings/string_view.h"

namespace graphfold {

// Takes numbers and runs of bytes from the front of untrusted data. Once the data
// has run short, ok() is false for good and what is returned means nothing.
class ByteReader {
 public:
  explicit ByteReader(absl::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  absl::string_view rest() const { return rest_; }

  absl::string_view Take(uint64_t size) {
    ok_ = ok_ && size <= rest_.size();
    const absl::string_view taken = rest_.substr(0, ok_ ? size : 0);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  uint64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = Fixed<uint8_t>();
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
    ok_ = false;
    return 0;
  }

  // Little-endian.
  template <typename T>
  T Fixed() {
    T value = 0;
    const absl::string_view bytes = Take(sizeof(T));
    if (ok_) std::memcpy(&value, bytes.data(), sizeof(T));
    return value;
  }

 private:
  absl::string_view rest_;
  bool ok_ = true;
};

}  // namespace graphfold
