#include "protos/transport/chunks.h"

#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "passes/base/errors.h"

namespace graphfold {
namespace {

using google::protobuf::MessageLite;
using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

uint32_t BytesTag(int field) { return static_cast<uint32_t>(field) << 3 | 2; }

grpc::Slice FieldPrefix(int field, size_t size) {
  std::array<uint8_t, 16> prefix;
  uint8_t* end = CodedOutputStream::WriteTagToArray(BytesTag(field), prefix.data());
  end = CodedOutputStream::WriteVarint64ToArray(size, end);
  return {prefix.data(), static_cast<size_t>(end - prefix.data())};
}

grpc::Slice SliceOf(SharedBytes bytes) {
  auto* owner = new SharedBytes(std::move(bytes));
  return {const_cast<char*>(owner->data()), owner->size(),
          [](void* held) { delete static_cast<SharedBytes*>(held); }, owner};
}

}  // namespace

grpc::ByteBuffer ToByteBuffer(const MessageLite& message) {
  const grpc::Slice slice = SliceOf(SharedBytes(message.SerializeAsString()));
  return {&slice, 1};
}

absl::Status FromByteBuffer(grpc::ByteBuffer& bytes, MessageLite& message) {
  if (grpc::SerializationTraits<MessageLite>::Deserialize(&bytes, &message).ok()) {
    return absl::OkStatus();
  }
  return InvalidArgument("the message is not a valid ", message.GetTypeName());
}

ModelRopes AsRopes(const ModelBytes& model) {
  ModelRopes ropes{.format = model.format};
  for (const auto& part : model.parts) ropes.parts.push_back({part.name, Rope(part.bytes)});
  return ropes;
}

v1::ModelHeader HeaderOf(const ModelRopes& model) {
  v1::ModelHeader header;
  header.set_format(model.format);
  for (const auto& part : model.parts) {
    v1::ModelHeader::Part& declared = *header.add_parts();
    declared.set_name(part.name);
    declared.set_size(part.bytes.size());
  }
  return header;
}

size_t DeclaredSize(const v1::ModelHeader& header) {
  size_t total = 0;
  for (const auto& part : header.parts()) total += std::min(part.size(), SIZE_MAX - total);
  return total;
}

ChunkWriter::ChunkWriter(ModelRopes model, int field)
    : model_(std::make_shared<const ModelRopes>(std::move(model))), field_(field) {
  SkipFinishedParts();
}

grpc::ByteBuffer ChunkWriter::Next() {
  const Rope& part = model_->parts[part_].bytes;
  const size_t size = std::min(kChunkSize, part.size() - offset_);
  std::array slices = {FieldPrefix(field_, size), grpc::Slice(size)};
  char* scratch = reinterpret_cast<char*>(const_cast<uint8_t*>(slices[1].begin()));
  const absl::string_view bytes = part.Read(offset_, size, scratch);
  if (bytes.data() != scratch) slices[1] = SliceOf({model_, bytes});
  offset_ += size;
  written_ += size;
  SkipFinishedParts();
  return {slices.data(), slices.size()};
}

void ChunkWriter::SkipFinishedParts() {
  while (part_ < model_->parts.size() && offset_ >= model_->parts[part_].bytes.size()) {
    ++part_;
    offset_ = 0;
  }
}

std::optional<std::vector<SharedBytes>> ChunkReader::PlainChunk(grpc::ByteBuffer& bytes) const {
  grpc::ProtoBufferReader reader(&bytes);
  CodedInputStream input(&reader);
  uint64_t size = 0;
  const auto slices = std::make_shared<std::vector<grpc::Slice>>();
  if (input.ReadTag() != BytesTag(field_) || !input.ReadVarint64(&size) ||
      size != bytes.Length() - input.CurrentPosition() || !bytes.Dump(slices.get()).ok()) {
    return std::nullopt;
  }
  std::vector<SharedBytes> pieces;
  size_t prefix = input.CurrentPosition();
  for (const grpc::Slice& slice : *slices) {
    const absl::string_view view(reinterpret_cast<const char*>(slice.begin()), slice.size());
    if (prefix < view.size()) pieces.emplace_back(slices, view.substr(prefix));
    prefix -= std::min(prefix, view.size());
  }
  return pieces;
}

absl::Status ChunkReader::AddPieces(const std::vector<SharedBytes>& pieces) {
  size_t size = 0;
  for (const SharedBytes& piece : pieces) size += piece.size();
  if (size > kLargestChunk) {
    return InvalidArgument("a chunk has ", size, " bytes; the most is ", kLargestChunk);
  }
  if (size > size_ - received_) {
    return InvalidArgument("more bytes came than the ", size_, " that were declared");
  }
  for (const SharedBytes& piece : pieces) {
    sink_(received_, piece);
    received_ += piece.size();
  }
  return absl::OkStatus();
}

absl::Status ChunkReader::CheckComplete() const {
  if (received_ == size_) return absl::OkStatus();
  return InvalidArgument("only ", received_, " bytes came of the ", size_, " that were declared");
}

ModelBytes SplitIntoParts(const v1::ModelHeader& header, const SharedBytes& bytes) {
  ModelBytes model{.format = header.format()};
  size_t offset = 0;
  for (const auto& part : header.parts()) {
    model.parts.push_back({part.name(), bytes.Slice(offset, part.size())});
    offset += part.size();
  }
  return model;
}

ModelRopes SplitIntoParts(const v1::ModelHeader& header, std::deque<SharedBytes> pieces) {
  ModelRopes model{.format = header.format()};
  for (const auto& part : header.parts()) {
    Rope bytes;
    while (bytes.size() < part.size()) {
      SharedBytes& next = pieces.front();
      const SharedBytes taken = next.Slice(0, part.size() - bytes.size());
      bytes.Append(taken);
      next = next.Slice(taken.size(), next.size());
      if (next.empty()) pieces.pop_front();
    }
    model.parts.push_back({part.name(), std::move(bytes)});
  }
  return model;
}

}  // namespace graphfold
