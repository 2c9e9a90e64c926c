#include "passes/graph/wire.h"

#include "absl/strings/str_join.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/wire_format_lite.h"

namespace graphfold {

using google::protobuf::internal::WireFormatLite;

bool WireReader::Next() {
  start_ = stream_.CurrentPosition();
  if (!ok_ || static_cast<size_t>(start_) == message_.size()) return false;
  tag_ = stream_.ReadTagNoLastTag();
  // CodedInputStream would take a tag of more than five bytes; the parser does not.
  ok_ = WireFormatLite::GetTagFieldNumber(tag_) != 0 && stream_.CurrentPosition() - start_ <= 5 &&
        ReadValue();
  return ok_;
}

bool WireReader::ReadValue() {
  switch (WireFormatLite::GetTagWireType(tag_)) {
    case WireFormatLite::WIRETYPE_VARINT:
      return stream_.ReadVarint64(&varint_);
    case WireFormatLite::WIRETYPE_LENGTH_DELIMITED: {
      const int length_start = stream_.CurrentPosition();
      int size = 0;
      if (!stream_.ReadVarintSizeAsInt(&size) || stream_.CurrentPosition() - length_start > 5) {
        return false;
      }
      bytes_ = message_.substr(stream_.CurrentPosition(), size);
      return stream_.Skip(size);
    }
    default:
      return WireFormatLite::SkipField(&stream_, tag_);
  }
}

void AppendVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out.push_back(static_cast<char>(value | 0x80));
  out.push_back(static_cast<char>(value));
}

void AppendFieldHeader(uint32_t number, size_t size, std::string& out) {
  AppendVarint(number << 3 | 2, out);
  AppendVarint(size, out);
}

void AppendField(uint32_t number, absl::string_view bytes, std::string& out) {
  AppendFieldHeader(number, bytes.size(), out);
  out.append(bytes.data(), bytes.size());
}

void AppendField(uint32_t number, const Rope& message, Rope& out) {
  std::string header;
  AppendFieldHeader(number, message.size(), header);
  out.AppendCopy(header);
  out.Append(message);
}

SharedBytes Merged(const SharedBytes& buffer, absl::Span<const absl::string_view> pieces) {
  return pieces.size() == 1 ? buffer.Share(pieces[0]) : SharedBytes(absl::StrJoin(pieces, ""));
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
