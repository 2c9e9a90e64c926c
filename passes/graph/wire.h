#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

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
  bool Next();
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

// The size of a field below number 16 that holds `size` bytes.
inline size_t FieldSize(size_t size) {
  return 1 + google::protobuf::io::CodedOutputStream::VarintSize64(size) + size;
}

void AppendVarint(uint64_t value, std::string& out);
// The tag and length that go before `size` bytes.
void AppendFieldHeader(uint32_t number, size_t size, std::string& out);
void AppendField(uint32_t number, absl::string_view bytes, std::string& out);

// Appends the field `number`, holding `message`.
void AppendField(uint32_t number, const Rope& message, Rope& out);

// The message that `pieces`, the occurrences of one field within `buffer`, make
// together. A single piece is not copied.
SharedBytes Merged(const SharedBytes& buffer, absl::Span<const absl::string_view> pieces);

// The same bytes for the same message, whatever the order of its maps.
std::string SerializeDeterministically(const google::protobuf::MessageLite& message);

}  // namespace graphfold
