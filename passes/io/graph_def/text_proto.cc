#include "passes/io/graph_def/text_proto.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "google/protobuf/arena.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/message.h"
#include "google/protobuf/text_format.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/base/text.h"
#include "passes/ir/wire.h"

namespace graphfold {
namespace {

using google::protobuf::Arena;
using google::protobuf::TextFormat;

struct FirstError : google::protobuf::io::ErrorCollector {
  void AddError(int line, int column, const std::string& message) override {
    status.Update(
        InvalidArgument("line ", line + 1, ", column ", column + 1, ": ",
                        IsUtf8(message) && message.size() < 300 ? message : Quoted(message)));
  }

  absl::Status status;
};

// Text spells out what an Any holds, under the name that TensorFlow has for its type.
struct TensorFlowTypes : TextFormat::Finder {
  const google::protobuf::Descriptor* FindAnyType(const google::protobuf::Message& /*any*/,
                                                  const std::string& /*prefix*/,
                                                  const std::string& name) const override {
    return google::protobuf::DescriptorPool::generated_pool()->FindMessageTypeByName(
        absl::StrReplaceAll(name, {{"tensorflow.", "graphfold.tf."}}));
  }
};

// Protobuf's parser has no hooks, so its input ends early if the work must stop.
class MeteredText : public google::protobuf::io::ZeroCopyInputStream {
 public:
  MeteredText(absl::string_view text, const Arena* arena, const Resources& resources)
      : blocks_(text.data(), static_cast<int>(text.size()), kBlockSize),
        arena_(arena),
        resources_(resources) {}

  bool Next(const void** data, int* size) override {
    if (status_.ok()) status_ = MayGoOn();
    return status_.ok() && blocks_.Next(data, size);
  }
  void BackUp(int count) override { blocks_.BackUp(count); }
  bool Skip(int count) override { return blocks_.Skip(count); }
  int64_t ByteCount() const override { return blocks_.ByteCount(); }

  const absl::Status& status() const { return status_; }

 private:
  static constexpr int kBlockSize = 64 << 10;

  absl::Status MayGoOn() {
    GF_RETURN_IF_ERROR(resources_.cancellation.Check());
    const size_t nodes = arena_ == nullptr ? 0 : arena_->SpaceAllocated() / kBytesPerNode;
    return resources_.claim_nodes(nodes - std::exchange(claimed_nodes_, nodes));
  }

  google::protobuf::io::ArrayInputStream blocks_;
  const Arena* arena_;
  const Resources& resources_;
  size_t claimed_nodes_ = 0;
  absl::Status status_;
};

}  // namespace

absl::Status ParseTextProto(absl::string_view text, const Resources& resources,
                            google::protobuf::Message& message) {
  text = WithoutByteOrderMark(text);
  if (text.size() > kLargestMessage) return PastLimit("the text is past protobuf's 2 GiB");
  if (absl::StartsWith(text, "\xFF\xFE") || absl::StartsWith(text, "\xFE\xFF")) {
    return InvalidArgument("it is in UTF-16; save it as UTF-8");
  }
  // Protobuf's comments run on past a lone CR, and would swallow the rest of the file.
  std::string with_line_feeds;
  if (absl::StrContains(text, '\r')) {
    with_line_feeds = absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
    text = with_line_feeds;
  }
  MeteredText stream(text, message.GetArena(), resources);
  FirstError error;
  TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  const TensorFlowTypes types;
  parser.SetFinder(&types);
  parser.SetRecursionLimit(resources.limits.max_nesting);
  if (!parser.Parse(&stream, &message)) error.status.Update(InvalidArgument("it does not parse"));
  return stream.status().ok() ? error.status : stream.status();
}

absl::StatusOr<SharedBytes> TextProtoToBinary(absl::string_view text,
                                              const google::protobuf::Message& prototype,
                                              const Resources& resources) {
  Arena arena;
  google::protobuf::Message& message = *prototype.New(&arena);
  GF_RETURN_IF_ERROR(ParseTextProto(text, resources, message));
  return SharedBytes(SerializeDeterministically(message));
}

absl::StatusOr<std::string> PrintTextProto(google::protobuf::Message& message) {
  const size_t size = message.ByteSizeLong();
  message.DiscardUnknownFields();
  if (message.ByteSizeLong() != size) {
    return InvalidArgument(
        "the model has fields that graphfold cannot name, so text would lose them; write it as "
        "a binary file");
  }
  std::string text;
  TextFormat::PrintToString(message, &text);
  return text;
}

}  // namespace graphfold
