#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "google/protobuf/io/coded_stream.h"
#include "passes/base/rope.h"

namespace google::protobuf {
class MessageLite;
}

// The little of protobuf's encoding that is needed to reach weights without
// copying them.
namespace graphfold {

// Steps through the fields of one serialized message.
class WireReader {
 public:
  // `message` must be below 2 GiB.
  explicit WireReader(absl::string_view message)
      : message_(message),
        stream_(reinterpret_cast<const uint8_t*>(message.data()),
                static_cast<int>(message.size())) {}

  // Moves to the next field. False at the end, and at damage.
  bool Next() {
    start_ = stream_.CurrentPosition();
    return ok_ && static_cast<size_t>(start_) < message_.size() &&
           (ReadShortField() || ReadField());
  }
  // Whether Next() has met no damage.
  bool ok() const { return ok_; }

  // Whether this is field `number`, holding bytes, a string or a message.
  bool IsBytes(uint32_t number) const { return tag_ == (number << 3 | 2); }
  bool IsBytes() const { return IsBytes(tag_ >> 3); }
  bool IsVarint(uint32_t number) const { return tag_ == number << 3; }
  absl::string_view bytes() const { return bytes_; }
  uint64_t varint() const { return varint_; }
  // The whole field, with its tag.
  absl::string_view field() const {
    return message_.substr(start_, stream_.CurrentPosition() - start_);
  }

 private:
  // Nearly every field has one byte of tag, and one of value or length. False, with
  // nothing read, for any other.
  bool ReadShortField() {
    if (message_.size() - start_ < 2) return false;
    const auto tag = static_cast<uint8_t>(message_[start_]);
    const auto value = static_cast<uint8_t>(message_[start_ + 1]);
    const int length = (tag & 7) == 2 ? value : 0;
    if ((tag | value) >= 0x80 || tag < 8 || (tag & 5) != 0 ||
        static_cast<size_t>(length) > message_.size() - start_ - 2) {
      return false;
    }
    tag_ = tag;
    varint_ = value;
    bytes_ = {message_.data() + start_ + 2, static_cast<size_t>(length)};
    return stream_.Skip(2 + length);
  }
  bool ReadField();
  bool ReadValue();

  absl::string_view message_;
  google::protobuf::io::CodedInputStream stream_;
  bool ok_ = true;
  int start_ = 0;
  uint32_t tag_ = 0;
  absl::string_view bytes_;
  uint64_t varint_ = 0;
};

// Protobuf reads no larger message.
inline constexpr size_t kLargestMessage = (size_t{1} << 31) - 1;

// The sizes of fields below number 16, which hold a number or `size` bytes.
inline size_t VarintFieldSize(uint64_t value) {
  return 1 + google::protobuf::io::CodedOutputStream::VarintSize64(value);
}
inline size_t FieldSize(size_t size) { return VarintFieldSize(size) + size; }

inline void AppendVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

// The tag and length that go before `size` bytes.
inline void AppendFieldHeader(uint32_t number, size_t size, std::string& out) {
  AppendVarint(number << 3 | 2, out);
  AppendVarint(size, out);
}

inline void AppendField(uint32_t number, absl::string_view bytes, std::string& out) {
  AppendFieldHeader(number, bytes.size(), out);
  out.append(bytes.data(), bytes.size());
}

// Appends the field `number`, holding `message`.
void AppendField(uint32_t number, const Rope& message, Rope& out);

// The message that `pieces`, the occurrences of one field within `buffer`, make
// together. A single piece is not copied. Of several, each must end where a field does.
absl::StatusOr<SharedBytes> Merged(const SharedBytes& buffer,
                                   absl::Span<const absl::string_view> pieces);

// The same bytes for the same message, whatever the order of its maps.
std::string SerializeDeterministically(const google::protobuf::MessageLite& message);

}  // namespace graphfold
