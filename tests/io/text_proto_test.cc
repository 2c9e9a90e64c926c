#include "passes/io/graph_def/text_proto.h"

#include <string>

#include "graphfold/tf/graph.pb.h"
#include "gtest/gtest.h"
#include "passes/base/errors.h"
#include "passes/io/model_format.h"

namespace graphfold {
namespace {

std::string NodesAsText(int count) {
  std::string text;
  for (int i = 0; i < count; ++i) {
    absl::StrAppend(&text, "node {\n  name: \"n", i, "\"\n  op: \"NoOp\"\n}\n");
  }
  return text;
}

TEST(TextProtoToBinary, StopsEarlyWhenTheHostHasNoRoom) {
  size_t claimed = 0;
  const Resources resources{.claim_nodes = [&](size_t nodes) {
    return (claimed += nodes) > 100 ? PastLimit("no room") : absl::OkStatus();
  }};
  EXPECT_TRUE(TextProtoToBinary(NodesAsText(100), tf::GraphDef(), resources).ok());
  claimed = 0;
  EXPECT_EQ(TextProtoToBinary(NodesAsText(50'000), tf::GraphDef(), resources).status(),
            PastLimit("no room"));
  EXPECT_LT(claimed, 1000);
}

TEST(TextProtoToBinary, ReportsACancellationRatherThanTheTextThatItCutShort) {
  const Cancellation cancellation;
  const Resources resources{.cancellation = cancellation, .claim_nodes = [&](size_t) {
                              cancellation.Cancel();
                              return absl::OkStatus();
                            }};
  EXPECT_TRUE(
      absl::IsCancelled(TextProtoToBinary(NodesAsText(5000), tf::GraphDef(), resources).status()));
}

TEST(WriteModel, PrintsTextAsProtobufDoesUnlessCancelled) {
  const std::string text = NodesAsText(3) + "versions {\n  producer: 27\n}\n";
  ModelBytes bytes{.format = v1::GRAPH_DEF_TEXT};
  bytes.parts.push_back({std::string(kGraphPart), SharedBytes(std::string(text))});
  const absl::StatusOr<Model> model = ReadModel(bytes, {}, {});
  ASSERT_TRUE(model.ok()) << model.status();

  const Cancellation cancellation;
  EXPECT_EQ(WriteModel(*model, v1::GRAPH_DEF_TEXT, cancellation)->parts[0].bytes.Flatten(), text);
  cancellation.Cancel();
  EXPECT_TRUE(absl::IsCancelled(WriteModel(*model, v1::GRAPH_DEF_TEXT, cancellation).status()));
}

}  // namespace
}  // namespace graphfold
