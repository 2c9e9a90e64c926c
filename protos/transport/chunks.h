#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/io/model_bytes.h"

// A model's bytes to and from the `chunk` messages of a stream. Protobuf would
// copy each chunk into a string and out again, so these frame them directly.

namespace graphfold {

inline constexpr size_t kChunkSize = size_t{1} << 20;
inline constexpr size_t kLargestChunk = size_t{2} << 20;

grpc::ByteBuffer ToByteBuffer(const google::protobuf::MessageLite& message);
// InvalidArgument unless `bytes` hold such a message. Leaves `bytes` empty.
absl::Status FromByteBuffer(grpc::ByteBuffer& bytes, google::protobuf::MessageLite& message);

ModelRopes AsRopes(const ModelBytes& model);
v1::ModelHeader HeaderOf(const ModelRopes& model);
// The bytes of all parts together; SIZE_MAX if their sum overflows.
size_t DeclaredSize(const v1::ModelHeader& header);

// Cuts a model into serialized messages that each set only the bytes field
// `field`. They point at stored bytes, which they keep alive. Lazy bytes are
// computed a chunk at a time, so that they are still in the cache when they are sent.
class ChunkWriter {
 public:
  ChunkWriter(ModelRopes model, int field);

  bool done() const { return part_ == model_->parts.size(); }
  // Must not be called once done().
  grpc::ByteBuffer Next();
  // Bytes of the model that Next() has given out.
  size_t written() const { return written_; }

 private:
  void SkipFinishedParts();

  std::shared_ptr<const ModelRopes> model_;
  int field_;
  size_t part_ = 0;
  size_t offset_ = 0;
  size_t written_ = 0;
};

// Takes the bytes out of chunk messages, and holds them to a declared size.
class ChunkReader {
 public:
  // Gets the bytes in order, in the pieces that they arrived in.
  using Sink = std::function<void(size_t offset, const SharedBytes& piece)>;

  // `field` is the number of the chunk field.
  ChunkReader(size_t size, int field, Sink sink)
      : size_(size), field_(field), sink_(std::move(sink)) {}

  // Adds the chunk in `bytes`, a serialized Message. InvalidArgument if it holds
  // no chunk, or one that is too large or goes past the declared size.
  template <typename Message>
  absl::Status Add(grpc::ByteBuffer& bytes) {
    if (const auto pieces = PlainChunk(bytes)) return AddPieces(*pieces);
    Message message;
    if (absl::Status parsed = FromByteBuffer(bytes, message); !parsed.ok()) return parsed;
    if (!message.has_chunk()) return absl::InvalidArgumentError("expected a chunk of the model");
    return AddPieces({SharedBytes(std::move(*message.mutable_chunk()))});
  }

  size_t size() const { return size_; }
  size_t received() const { return received_; }
  // InvalidArgument if bytes are missing.
  absl::Status CheckComplete() const;

 private:
  // Views of the chunk, if `bytes` are just that one field.
  std::optional<std::vector<SharedBytes>> PlainChunk(grpc::ByteBuffer& bytes) const;
  absl::Status AddPieces(const std::vector<SharedBytes>& pieces);

  size_t size_;
  int field_;
  Sink sink_;
  size_t received_ = 0;
};

// The parts that `header` declares, cut from `bytes`, which holds them end to end.
ModelBytes SplitIntoParts(const v1::ModelHeader& header, const SharedBytes& bytes);
// The same for bytes that lie in many pieces.
ModelRopes SplitIntoParts(const v1::ModelHeader& header, std::deque<SharedBytes> pieces);

}  // namespace graphfold
