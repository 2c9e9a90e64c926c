#pragma once

#include <algorithm>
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
  explicit WireReader(absl::string_view message) : rest_(message) {}

  // Moves to the next field. False at the end, and at damage.
  bool Next() { return !rest_.empty() && (ReadShortField() || ReadField()); }
  // Whether Next() has met no damage.
  bool ok() const { return ok_; }

  // Whether this is field `number`, holding bytes, a string or a message.
  bool IsBytes(uint32_t number) const { return tag_ == (number << 3 | 2); }
  bool IsBytes() const { return IsBytes(tag_ >> 3); }
  bool IsVarint(uint32_t number) const { return tag_ == number << 3; }
  absl::string_view bytes() const { return bytes_; }
  uint64_t varint() const { return varint_; }
  // The whole field, with its tag.
  absl::string_view field() const { return field_; }

 private:
  // Nearly every field has one byte of tag, and one of value or length. False, with
  // nothing read, for any other.
  bool ReadShortField() {
    if (rest_.size() < 2) return false;
    const auto tag = static_cast<uint8_t>(rest_[0]);
    const auto value = static_cast<uint8_t>(rest_[1]);
    const size_t length = (tag & 7) == 2 ? value : 0;
    if ((tag | value) >= 0x80 || tag < 8 || (tag & 5) != 0 || length > rest_.size() - 2) {
      return false;
    }
    tag_ = tag;
    varint_ = value;
    bytes_ = {rest_.data() + 2, length};
    TakeField(2 + length);
    return true;
  }
  bool ReadField();
  bool ReadValue(google::protobuf::io::CodedInputStream& stream);
  void TakeField(size_t size) {
    field_ = {rest_.data(), size};
    rest_.remove_prefix(size);
  }

  absl::string_view rest_;
  absl::string_view field_;
  absl::string_view bytes_;
  uint64_t varint_ = 0;
  uint32_t tag_ = 0;
  bool ok_ = true;
};

// Writes fields below number 16 into memory of the size that they are known to take.
class WireWriter {
 public:
  explicit WireWriter(char* out) : out_(reinterpret_cast<uint8_t*>(out)) {}

  void Varint(uint32_t number, uint64_t value) { TagAndVarint(number << 3, value); }
  // The tag and length that go before `size` bytes.
  void Header(uint32_t number, size_t size) { TagAndVarint(number << 3 | 2, size); }
  void Bytes(uint32_t number, absl::string_view bytes) {
    Header(number, bytes.size());
    out_ = std::copy_n(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(), out_);
  }

 private:
  void TagAndVarint(uint8_t tag, uint64_t value) {
    *out_ = tag;
    out_ = google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(value, out_ + 1);
  }

  uint8_t* out_;
};

// Protobuf reads no larger message.
inline constexpr size_t kLargestMessage = (size_t{1} << 31) - 1;

// The sizes of fields below number 16, which hold a number or `size` bytes.
inline size_t VarintFieldSize(uint64_t value) {
  return 1 + google::protobuf::io::CodedOutputStream::VarintSize64(value);
}
inline size_t FieldSize(size_t size) { return VarintFieldSize(size) + size; }

// Appends the tag and length that go before `size` bytes, for a field below number 16.
inline void AppendFieldHeader(uint32_t number, size_t size, Rope& out) {
  WireWriter(out.Extend(VarintFieldSize(size))).Header(number, size);
}

// The same, and then `message`.
void AppendField(uint32_t number, const Rope& message, Rope& out);

// The message that `pieces`, the occurrences of one field within `buffer`, make
// together. A single piece is not copied. Of several, each must end where a field does.
absl::StatusOr<SharedBytes> Merged(const SharedBytes& buffer,
                                   absl::Span<const absl::string_view> pieces);

// The same bytes for the same message, whatever the order of its maps.
std::string SerializeDeterministically(const google::protobuf::MessageLite& message);

}  // namespace graphfold
