#include "passes/ir/wire.h"

#include "absl/strings/str_join.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/wire_format_lite.h"
#include "passes/base/errors.h"

namespace graphfold {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

bool WireReader::ReadField() {
  CodedInputStream stream(reinterpret_cast<const uint8_t*>(rest_.data()),
                          static_cast<int>(rest_.size()));
  tag_ = stream.ReadTagNoLastTag();
  // CodedInputStream would take a tag of more than five bytes; the parser does not.
  ok_ = WireFormatLite::GetTagFieldNumber(tag_) != 0 && stream.CurrentPosition() <= 5 &&
        ReadValue(stream);
  TakeField(ok_ ? stream.CurrentPosition() : rest_.size());
  return ok_;
}

bool WireReader::ReadValue(CodedInputStream& stream) {
  switch (WireFormatLite::GetTagWireType(tag_)) {
    case WireFormatLite::WIRETYPE_VARINT:
      return stream.ReadVarint64(&varint_);
    case WireFormatLite::WIRETYPE_LENGTH_DELIMITED: {
      const int length_start = stream.CurrentPosition();
      int size = 0;
      if (!stream.ReadVarintSizeAsInt(&size) || stream.CurrentPosition() - length_start > 5) {
        return false;
      }
      bytes_ = rest_.substr(stream.CurrentPosition(), size);
      return stream.Skip(size);
    }
    default:
      return WireFormatLite::SkipField(&stream, tag_);
  }
}

void AppendField(uint32_t number, const Rope& message, Rope& out) {
  AppendFieldHeader(number, message.size(), out);
  out.Append(message);
}

absl::StatusOr<SharedBytes> Merged(const SharedBytes& buffer,
                                   absl::Span<const absl::string_view> pieces) {
  if (pieces.size() == 1) return buffer.Share(pieces[0]);
  for (const absl::string_view piece : pieces) {
    WireReader reader(piece);
    while (reader.Next()) continue;
    if (!reader.ok()) return InvalidArgument("a message is cut short or damaged");
  }
  return SharedBytes(absl::StrJoin(pieces, ""));
}

std::string SerializeDeterministically(const google::protobuf::MessageLite& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);
    message.SerializeToCodedStream(&stream);
  }
  return bytes;
}

}  // namespace graphfold
