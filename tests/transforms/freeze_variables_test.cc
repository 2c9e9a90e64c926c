#include <sys/mman.h>

#include <string>

#include "passes/io/checkpoint/checksums.h"
#include "passes/pipeline/optimize.h"
#include "tests/support/checkpoint_writer.h"
#include "tests/support/graph_def.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using testing::Contains;
using testing::HasSubstr;

// Gives "v" and "w" a value.
std::vector<ModelBytes::Part> SmallCheckpoint() {
  test::CheckpointWriter writer;
  writer.Add("v", "[1.0,2]");
  writer.Add("w", "[3.0,4]");
  return writer.Parts("checkpoint");
}

PassRun Freeze(const std::string& text, std::vector<ModelBytes::Part> parts = SmallCheckpoint()) {
  const test::TestGraph graph = test::BuildGraph(text);
  const std::string before = graph.def.SerializeAsString();
  parts.push_back({std::string(kGraphPart), SharedBytes(before)});
  v1::OptimizeOptions options;
  options.set_passes("freeze_variables");
  for (const std::string& name : graph.feeds) options.add_inputs(name);
  for (const std::string& name : graph.fetches) options.add_outputs(name);
  const absl::StatusOr<Optimized> result = Optimize({v1::GRAPH_DEF, parts}, options);
  if (!result.ok()) return {.status = result.status(), .before = before};
  return {absl::OkStatus(), result->report, before, result->model.parts.at(0).bytes.Flatten()};
}

TEST(FreezeVariables, FreezesBothKindsAndDropsWhatTrainedThem) {
  EXPECT_THAT(Freeze(R"(
      v = VariableV2() f32[2]
      w = VarHandleOp() f32[2]
      read = ReadVariableOp(w) dtype=f32
      fetch y = Mul(v, read)
      update = AssignSub(v, y)
      init = AssignVariableOp(w, [0.0,0]) dtype=f32
      train = NoOp(^update))"),
              Becomes("read = Identity(f32[2]{3,4}); y = Mul(f32[2]{1,2}, read)"));
}

TEST(FreezeVariables, FollowsAHandleThroughASwitchToAGather) {
  EXPECT_THAT(Freeze(R"(
      v = VarHandleOp() f32[2]
      p = Placeholder() bool[]
      s = Switch(v, p) T=resource
      fetch y = ResourceGather(s:1, [0]) dtype=f32 Tindices=i32)"),
              Becomes("s = Switch(f32[2]{1,2}, p) T=f32; y = Gather(s:1, _) Tparams=f32"));
}

TEST(FreezeVariables, CopiesAFunctionSoThatItTakesTheValue) {
  const PassRun run = Freeze(R"(
      function get(h: resource) -> (r) {
        r = ReadVariableOp(h) dtype=f32
      }
      v = VarHandleOp() f32[2]
      fetch y = StatefulPartitionedCall(v) f=&get Tin=[resource] Tout=[f32])");
  EXPECT_THAT(run, Becomes("y = StatefulPartitionedCall(f32[2]{1,2}) f=&get_frozen_1 Tin=[f32]"));
  EXPECT_THAT(run.FunctionNames(), Contains("get_frozen_1"));
}

TEST(FreezeVariables, NeverFreezesWhatTheOutputsMayWrite) {
  for (const char* graph : {
           "v = VariableV2() f32[2]; fetch y = AssignAdd(v, [1.0,1])",
           R"(v = VarHandleOp() f32[2]
              set = AssignVariableOp(v, [0.0,0]) dtype=f32
              fetch y = ReadVariableOp(v, ^set) dtype=f32)",
           R"(v = VarHandleOp() f32[2] shared_name=one
              w = VarHandleOp() f32[2] shared_name=one
              set = AssignVariableOp(w, [0.0,0]) dtype=f32
              fetch y = ReadVariableOp(v, ^set) dtype=f32)",
           "v = VarHandleOp() f32[2]; fetch y = CustomOp(v)",
           "v = VarHandleOp() f32[2]; fetch y = Identity(v) T=resource",
           R"(function leak(h: resource) -> (r) {
                r = Identity(h) T=resource
              }
              v = VarHandleOp() f32[2]
              fetch y = StatefulPartitionedCall(v) f=&leak Tin=[resource] Tout=[resource])",
           R"(function mistyped(h: i32) -> (r) {
                r = ReadVariableOp(h) dtype=f32
              }
              v = VarHandleOp() f32[2]
              fetch y = StatefulPartitionedCall(v) f=&mistyped Tin=[resource] Tout=[f32])",
       }) {
    EXPECT_THAT(Freeze(graph), Fails("the variable 'v' is not frozen: ")) << graph;
  }
}

TEST(FreezeVariables, NamesAVariableThatTheCheckpointDoesNotFit) {
  EXPECT_THAT(Freeze("fetch u = VariableV2() f32[2]"), Fails("has no tensor 'u'"));
  EXPECT_THAT(Freeze("fetch v = VariableV2() f32[3]"),
              Fails("'v': it is float[3], but the checkpoint has float[2]"));
  EXPECT_THAT(Freeze("fetch v = VariableV2() f64[2]"), Fails("it is double[2]"));
  EXPECT_THAT(Freeze("unused = VariableV2() f32[2]; fetch v = VariableV2() f32[2]"), Succeeds());
}

TEST(FreezeVariables, SaysSoIfThereIsNoCheckpoint) {
  const PassRun run = Freeze("fetch v = VariableV2() f32[2]", {});
  EXPECT_THAT(run, IsUnchanged());
  EXPECT_THAT(run.report.notes(), Contains(HasSubstr("no checkpoint")));
}

TEST(FreezeVariables, RefusesAResultPastTwoGibibytes) {
  // Pages that are never written take no memory.
  constexpr size_t kBytes = size_t{1} << 30;
  void* zeros = mmap(nullptr, kBytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(zeros, MAP_FAILED);
  const SharedBytes shard(std::shared_ptr<void>(zeros, [](void* map) { munmap(map, kBytes); }),
                          {static_cast<const char*>(zeros), kBytes});
  test::CheckpointWriter writer;
  tf::BundleEntryProto& entry = writer.Add("v", "[0.0]");
  entry.mutable_shape()->mutable_dim(0)->set_size(kBytes / sizeof(float));
  entry.set_size(kBytes);
  entry.set_crc32c(StoredChecksum(shard.view()));
  writer.entries["w"] = entry;
  auto parts = writer.Parts("checkpoint");
  parts.back().bytes = shard;
  EXPECT_THAT(Freeze("fetch v = VariableV2() f32[?]; fetch w = VariableV2() f32[?]", parts),
              Fails("2 GiB", absl::StatusCode::kResourceExhausted));
}

}  // namespace
}  // namespace graphfold
