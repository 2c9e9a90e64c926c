#include "passes/io/text_proto.h"

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "google/protobuf/message.h"
#include "google/protobuf/text_format.h"
#include "passes/base/errors.h"
#include "passes/base/text.h"
#include "passes/graph/wire.h"

namespace graphfold {
namespace {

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

}  // namespace

absl::Status ParseTextProto(absl::string_view text, const Limits& limits,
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
  google::protobuf::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  FirstError error;
  TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  const TensorFlowTypes types;
  parser.SetFinder(&types);
  parser.SetRecursionLimit(limits.max_nesting);
  if (!parser.Parse(&stream, &message)) error.status.Update(InvalidArgument("it does not parse"));
  return error.status;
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
