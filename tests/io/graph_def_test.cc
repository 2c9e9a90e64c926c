#include "passes/io/graph_def/graph_def.h"

#include <random>

#include "gmock/gmock.h"
#include "google/protobuf/util/field_comparator.h"
#include "google/protobuf/util/message_differencer.h"
#include "gtest/gtest.h"
#include "passes/ir/tensor_name.h"
#include "tests/random_graphs/random_graph.h"
#include "tests/support/graph_def.h"
#include "tests/support/loaded_graph.h"

namespace graphfold {
namespace {

using google::protobuf::util::MessageDifferencer;
using testing::AllOf;
using testing::HasSubstr;

std::string Bytes(const std::string& text) {
  return test::BuildGraph(text).def.SerializeAsString();
}

absl::StatusOr<Module> Read(const std::string& bytes, const Resources& resources = {}) {
  return ReadGraphDef(SharedBytes(bytes), resources);
}

std::string Written(const Module& module) { return WriteGraphDef(module).value().Flatten(); }

std::string Field(uint32_t number, const std::string& bytes) {
  google::protobuf::UnknownFieldSet fields;
  fields.AddLengthDelimited(static_cast<int>(number), bytes);
  std::string field;
  fields.SerializeToString(&field);
  return field;
}

std::string Fault(const std::string& bytes) {
  const absl::Status status = Read(bytes).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  return std::string(status.message());
}

// Spellings that mean the same to TensorFlow: "a:0", a repeated control input, an empty library.
tf::GraphDef Normalized(tf::GraphDef graph) {
  for (tf::NodeDef& node : *graph.mutable_node()) {
    std::vector<std::string> inputs;
    for (const std::string& input : node.input()) {
      const std::string spelled = Spell(ParseTensorName(input));
      if (spelled[0] != '^' || std::ranges::count(inputs, spelled) == 0) inputs.push_back(spelled);
    }
    std::stable_partition(inputs.begin(), inputs.end(),
                          [](const std::string& s) { return s[0] != '^'; });
    node.mutable_input()->Assign(inputs.begin(), inputs.end());
  }
  graph.mutable_library();
  return graph;
}

std::string Difference(const tf::GraphDef& expected, const std::string& written) {
  tf::GraphDef actual;
  if (!actual.ParseFromString(written)) return "the result does not parse";
  google::protobuf::util::DefaultFieldComparator comparator;
  comparator.set_treat_nan_as_equal(true);
  std::string report;
  MessageDifferencer differencer;
  differencer.set_field_comparator(&comparator);
  differencer.ReportDifferencesToString(&report);
  return differencer.Compare(Normalized(expected), Normalized(actual)) ? "" : report;
}

TEST(ReadGraphDef, LeavesWeightsWhereTheyArrived) {
  const SharedBytes bytes(Bytes("w = rand[1000]"));
  const Graph graph = ReadGraphDef(bytes, {.budget = MemoryBudget(0)}).value().graph;
  const char* weights = graph.Find("w")->value()->Load(MemoryBudget(0))->bytes().data();
  EXPECT_TRUE(weights > bytes.data() && weights < bytes.data() + bytes.size());
}

TEST(ReadGraphDef, NamesTheCauseOfABadGraph) {
  EXPECT_THAT(Fault(Bytes("a = 1.0; a = 2.0")), HasSubstr("'a'"));
  EXPECT_THAT(Fault(Bytes("y = Neg(gone:1)")), AllOf(HasSubstr("'y'"), HasSubstr("gone")));
  EXPECT_THAT(Fault(Bytes("y = NoOp(^gone)")), AllOf(HasSubstr("'y'"), HasSubstr("gone")));
  EXPECT_THAT(Fault(Bytes("w = f32[3]{1,2,3,4}")), HasSubstr("'w'"));
  EXPECT_THAT(Fault(Bytes("w = f32[?]{1}")), HasSubstr("'w'"));
  EXPECT_THAT(Fault(Bytes("a = 1.0; y = Neg(a:99999999999)")), HasSubstr("'y'"));
  EXPECT_THAT(Fault(Bytes("w = rand[100]").substr(0, 200)), HasSubstr("cut short"));
}

TEST(ReadGraphDef, RefusesTooManyNodesAndHeedsCancellation) {
  const std::string bytes = Bytes("a = 1.0; b = 2.0; c = 3.0");
  EXPECT_TRUE(Read(bytes, {.limits = {.max_nodes = 3}}).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(Read(bytes, {.limits = {.max_nodes = 2}}).status()));
  const Resources cancelled;
  Cancellation(cancelled.cancellation).Cancel();
  EXPECT_TRUE(absl::IsCancelled(Read(bytes, cancelled).status()));
}

TEST(WriteGraphDef, PassesOnWhatItDoesNotKnow) {
  tf::GraphDef graph = test::BuildGraph(R"(
      function f(a: f32) -> (a) {}
      w = rand[3]; y = CustomOp(w) note="hello" sizes=[1,2] @/gpu:0)")
                           .def;
  tf::NodeDef& node = *graph.mutable_node(0);
  tf::AttrValue& value = node.mutable_attr()->at("value");
  for (google::protobuf::Message* part : std::initializer_list<google::protobuf::Message*>{
           &graph, &node, &value, value.mutable_tensor(), graph.mutable_versions(),
           graph.mutable_library(), graph.mutable_library()->mutable_function(0)}) {
    ASSERT_TRUE(part->MergeFromString(Field(900, "from the future")));
  }
  EXPECT_EQ(Difference(graph, Written(Read(graph.SerializeAsString()).value())), "");
}

// Protobuf lets a field come twice: the last scalar counts, and messages are merged.
TEST(ReadGraphDef, MergesRepeatedFieldsAsProtobufDoes) {
  const auto tensor = [](const std::string& literal) {
    return test::ParseAttrValue("value", literal).tensor().SerializeAsString();
  };
  const auto attr = [](const std::string& value) { return Field(5, Field(1, "value") + value); };
  const std::string pair = Field(2, Field(8, tensor("f32[2]{1,2}")));
  const std::string new_bytes = Field(4, std::string(8, '\x40'));
  const std::string head = Field(1, "old") + Field(1, "c") + Field(2, "Const");
  for (const std::string& attrs : {
           attr(pair) + attr(Field(2, Field(8, tensor("f32[1]{3}")))),
           attr(pair + Field(2, Field(8, new_bytes))),
           attr(Field(2, Field(8, tensor("f32[2]{1,2}")) + Field(8, new_bytes))),
           attr(Field(2, Field(8, tensor("f32[2]{1,2}") + new_bytes))),
           attr(Field(2, Field(8, tensor("f32[1]{1}") + tensor("f32[2]{5,6}")))),
           Field(5, pair + Field(1, "value")),
       }) {
    const std::string bytes = Field(1, head + attrs);
    const tf::GraphDef expected = test::ParseGraphDef(bytes);
    const Module module = Read(bytes).value();
    const Graph& graph = module.graph;
    const Tensor value = test::NodeOf(graph, "c").value()->Load(MemoryBudget()).value();
    EXPECT_EQ(value.Doubles(), test::Decode(expected.node(0).attr().at("value").tensor()).values);
    EXPECT_EQ(Difference(expected, Written(module)), "");
  }
}

TEST(ReadGraphDef, RefusesDamageThatARepeatedFieldWouldHide) {
  const google::protobuf::LogSilencer silencer;
  const auto node = [](const std::string& attr) {
    return Field(1, Field(1, "n") + Field(2, "NoOp") + Field(5, attr));
  };
  const std::string key = Field(1, "_note");
  const std::string text = Field(2, "text");
  EXPECT_TRUE(Read(node(key + key + Field(2, text) + Field(2, text))).ok());
  for (const std::string& bytes : {
           node(Field(1, "\xEE") + key + Field(2, text)),
           node(key + Field(2, text.substr(0, 3)) + Field(2, text.substr(3))),
       }) {
    EXPECT_FALSE(tf::GraphDef().ParseFromString(bytes));
    EXPECT_TRUE(absl::IsInvalidArgument(Read(bytes).status()));
  }
}

TEST(ReadGraphDef, RoundTripsRandomGraphs) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    const tf::GraphDef graph = test::BuildGraph(test::RandomGraph(seed)).def;
    ASSERT_EQ(Difference(graph, Written(Read(graph.SerializeAsString()).value())), "") << seed;
  }
}

std::string Mutated(std::string bytes, std::mt19937& random) {
  const size_t at = random() % bytes.size();
  const size_t choice = random() % 8;
  if (choice < 4) bytes[at] = static_cast<char>(bytes[at] ^ 1 << random() % 8);
  if (choice == 4) bytes[at] = static_cast<char>(random());
  if (choice == 5) bytes.resize(at);
  if (choice == 6) bytes.erase(at, 1);
  if (choice == 7) std::swap(bytes[at], bytes[random() % bytes.size()]);
  return bytes;
}

// The reader may refuse more than protobuf does, such as a dangling input, but what it accepts
// is a GraphDef, and the same one.
TEST(ReadGraphDef, AgreesWithProtobufOnDamagedBytes) {
  const google::protobuf::LogSilencer silencer;
  const std::string intact = Bytes(R"(
      function f(a: f32) -> (b) { b = Mul(a, 2.0) }
      x = Placeholder() f32[?,2]; w = rand[2,2]; list = f16[3]{1,2}; text = string[1]{1}
      y = MatMul(x, w, ^list) _class=["loc:@x"] @/cpu:0; z = PartitionedCall(y:0) f=&f)");
  std::mt19937 random(1);
  int accepted = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    const std::string bytes = Mutated(intact, random);
    const absl::StatusOr<Module> graph = Read(bytes);
    tf::GraphDef expected;
    const bool parses = expected.ParseFromString(bytes);
    if (!graph.ok()) {
      ASSERT_TRUE(absl::IsInvalidArgument(graph.status())) << trial << ": " << graph.status();
      continue;
    }
    ++accepted;
    ASSERT_TRUE(parses) << trial;
    ASSERT_EQ(Difference(expected, Written(*graph)), "") << trial;
  }
  EXPECT_GT(accepted, 2000);
}

TEST(TensorName, IsTakenApartAndSpelledAgain) {
  EXPECT_EQ(ParseTensorName("a/b:12"), (TensorName{"a/b", 12}));
  EXPECT_EQ(ParseTensorName("^a"), (TensorName{"a", TensorName::kControlPort}));
  EXPECT_EQ(ParseTensorName("a:b"), (TensorName{"a:b", 0}));
  EXPECT_EQ(Spell(ParseTensorName("a:0")), "a");
}

}  // namespace
}  // namespace graphfold
