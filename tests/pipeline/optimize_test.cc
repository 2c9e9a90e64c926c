// Optimize() as its callers see it: pipelines as text, inputs and outputs, formats and limits.

#include "passes/pipeline/optimize.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kGraph[] = R"(
    x = Placeholder() f32[?,3]
    dense = MatMul(x, rand[3,200])
    logits = Mul(dense, rand[200]))";

struct Request {
  std::string bytes = GraphBytes(kGraph);
  v1::ModelFormat format = v1::GRAPH_DEF;
  v1::OptimizeOptions options;
  Environment environment;

  absl::StatusOr<Optimized> Run() const {
    return Optimize({format, {{std::string(kGraphPart), SharedBytes(bytes)}}}, options,
                    environment);
  }
  std::string Result() const { return Run().value().model.parts.at(0).bytes.Flatten(); }
  std::string Fault(absl::StatusCode code = absl::StatusCode::kInvalidArgument) const {
    const absl::Status status = Run().status();
    EXPECT_EQ(status.code(), code) << status;
    return std::string(status.message());
  }
};

v1::PipelineInfo Pipeline(const std::string& name, const std::string& passes) {
  v1::PipelineInfo pipeline;
  pipeline.set_name(name);
  pipeline.set_passes(passes);
  return pipeline;
}

std::string PassesRun(const std::string& passes, const Environment& environment = {}) {
  Request request{.environment = environment};
  request.options.set_passes(passes);
  const absl::StatusOr<Optimized> result = request.Run();
  if (!result.ok()) return result.status().ToString();
  return absl::StrJoin(result->report.passes(), " ",
                       [](std::string* out, const v1::PassReport& pass) { *out += pass.name(); });
}

std::string PipelineFault(const std::string& passes, const Environment& environment = {}) {
  const absl::Status status = CheckPipeline(passes, environment);
  EXPECT_FALSE(status.ok()) << passes;
  return std::string(status.message());
}

TEST(PipelineText, RunsWhatItNamesInOrderAndNothingElse) {
  for (const char* text : {
           "fold_affine fold_constants fold_affine",
           "\r\n  fold_affine()\r\n\tfold_constants ( )\r\nfold_affine\r\n",
           "\xEF\xBB\xBF"
           "fold_affine fold_constants fold_affine",
           "fold_affine(ignore_errors=TRUE) fold_constants(ignore_errors=\"false\") fold_affine",
           "fold_affine fold_constants(ignore_errors = true , clear_output_shapes=true,) "
           "fold_affine",
           "fold_affine fold_constants(ignore_errors=true clear_output_shapes=false) fold_affine",
       }) {
    EXPECT_EQ(PassesRun(text), "fold_affine fold_constants fold_affine") << text;
  }
}

TEST(PipelineText, IsInferenceByDefault) {
  EXPECT_THAT(PassesRun(""), HasSubstr("fold_affine"));
  EXPECT_EQ(PassesRun(""), PassesRun("inference"));
  EXPECT_EQ(PassesRun("fold_affine inference"), "fold_affine " + PassesRun(""));
}

TEST(PipelineText, SuggestsTheNearestPassOrParameter) {
  EXPECT_THAT(PipelineFault("fold_afine"), HasSubstr("did you mean 'fold_affine'"));
  EXPECT_THAT(PipelineFault("inferense"), HasSubstr("did you mean 'inference'"));
  EXPECT_THAT(PipelineFault("fold_affine(ignore_error=true)"),
              HasSubstr("did you mean 'ignore_errors'"));
}

TEST(PipelineText, RefusesBadSyntaxAndValues) {
  EXPECT_THAT(PipelineFault("fold_affine, fold_constants"), HasSubstr("spaces separate"));
  EXPECT_THAT(PipelineFault("fold_affine(ignore_errors=maybe)"), HasSubstr("maybe"));
  EXPECT_THAT(PipelineFault("fold_affine(ignore_errors=true, ignore_errors=true)"),
              HasSubstr("ignore_errors"));
  EXPECT_THAT(PipelineFault("nonsense(ignore_errors=true)"), HasSubstr("nonsense"));
  for (const char* text :
       {"fold_affine(", "fold_affine(ignore_errors=true", "fold_affine(ignore_errors)",
        "fold_affine(ignore_errors=)", "fold_affine(ignore_errors=\"true)", "fold_affine)",
        "fold_affine(ignore_errors='true')", "fold_affine(=true)", "()", "fold_affine()()"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(CheckPipeline(text))) << text;
  }
}

TEST(NamedPipelines, NestAndAreListed) {
  const Environment host = {.pipelines = {Pipeline("outer", "inner fold_affine inner"),
                                          Pipeline("inner", "fold_constants")}};
  EXPECT_EQ(PassesRun("outer", host), "fold_constants fold_affine fold_constants");
  EXPECT_EQ(ListPasses(host).pipelines_size(), ListPasses().pipelines_size() + 2);
}

TEST(NamedPipelines, CannotRecurOrGrowWithoutBound) {
  EXPECT_THAT(PipelineFault("loop", {.pipelines = {Pipeline("loop", "loop loop")}}),
              HasSubstr("loop"));
  for (const char* innermost : {"fold_affine", ""}) {
    Environment host = {.pipelines = {Pipeline("p0", innermost)}};
    for (int i = 1; i <= 50; ++i) {
      const std::string inner = " p" + std::to_string(i - 1);
      host.pipelines.push_back(Pipeline("p" + std::to_string(i), inner + inner));
    }
    EXPECT_FALSE(CheckPipeline("p50", host).ok());
  }
}

TEST(NamedPipelines, InferenceHasNoPassThatChangesValues) {
  const Optimized result = Request().Run().value();
  for (const v1::PassReport& pass : result.report.passes()) EXPECT_FALSE(pass.changes_values());
}

TEST(Ends, AreInferredAndTheReportSaysSo) {
  const v1::Report report = Request().Run().value().report;
  EXPECT_THAT(report.inputs(), ElementsAre("x"));
  EXPECT_THAT(report.outputs(), ElementsAre("logits"));
  EXPECT_THAT(report.notes(), Contains(HasSubstr("outputs")));
}

TEST(Ends, ThatDoNotExistGetASuggestion) {
  Request request;
  request.options.add_outputs("logit");
  EXPECT_THAT(request.Fault(), HasSubstr("did you mean 'logits'"));
  request.options.set_outputs(0, "logits:1");
  EXPECT_THAT(request.Fault(), HasSubstr("logits"));
  request.options.set_outputs(0, "logits:0");
  request.options.add_inputs("Dense");
  EXPECT_THAT(request.Fault(), HasSubstr("did you mean 'dense'"));
}

TEST(BadInput, NamesTheCause) {
  EXPECT_THAT(Request{.bytes = ""}.Fault(), HasSubstr("empty"));
  EXPECT_THAT(Request{.bytes = "\x89PNG\r\n"}.Fault(), HasSubstr("GraphDef"));
  EXPECT_THAT(Request{.bytes = "\x08\x01\x30\x02"}.Fault(), HasSubstr("GraphDef"));
  EXPECT_THAT(Request{.bytes = GraphBytes("y = Mul(1.0)")}.Fault(), HasSubstr("'y'"));
  EXPECT_THAT(Request{.format = v1::MODEL_FORMAT_UNSPECIFIED}.Fault(), HasSubstr("format"));
  EXPECT_THAT(Request{.format = static_cast<v1::ModelFormat>(77)}.Fault(), HasSubstr("format"));
  EXPECT_TRUE(absl::IsInvalidArgument(Optimize({v1::GRAPH_DEF, {}}, {}).status()));
}

std::string AsText() {
  Request request;
  request.options.set_passes("remove_unused_nodes");
  request.options.set_output_format(v1::GRAPH_DEF_TEXT);
  return request.Result();
}

TEST(TextGraphs, GiveTheResultOfBinaryOnesHoweverAnEditorSavedThem) {
  Request binary;
  binary.options.set_output_format(v1::GRAPH_DEF_TEXT);
  const std::string text = AsText();
  for (const std::string& saved :
       {text, "\xEF\xBB\xBF" + absl::StrReplaceAll(text, {{"\n", "\r\n"}})}) {
    EXPECT_EQ((Request{saved, v1::GRAPH_DEF_TEXT}.Result()), binary.Result());
  }
}

TEST(TextGraphs, HaveErrorsWithAPlaceAndALimitToNesting) {
  EXPECT_THAT((Request{"node {\n  nome: 'a'\n}", v1::GRAPH_DEF_TEXT}.Fault()),
              AllOf(HasSubstr("line 2"), HasSubstr("nome")));
  std::string deep = "node { attr { value {";
  for (int i = 0; i < 100'000; ++i) deep += "func { attr { value {";
  EXPECT_FALSE((Request{deep, v1::GRAPH_DEF_TEXT}.Run().ok()));
}

TEST(Environment, StopsTheWorkWhenCancelledOrLate) {
  Request request;
  int started = 0;
  request.environment.on_progress = [&](const v1::Progress&) {
    if (++started == 2) request.environment.resources.cancellation.Cancel();
  };
  request.Fault(absl::StatusCode::kCancelled);
  EXPECT_EQ(started, 2);
  request.environment = {.resources = {.cancellation = Cancellation(Cancellation::Clock::now())}};
  request.Fault(absl::StatusCode::kDeadlineExceeded);
}

TEST(Environment, DoesNotChangeTheResultByHowItSpreadsWork) {
  Request request{.bytes = GraphBytes(R"(
      x = Placeholder() f32[?,1000]; dense = MatMul(x, f32[1000,3000]{1,2,3})
      y = Mul(dense, rand[3000]))")};
  const std::string in_order = request.Result();
  request.environment.resources.parallel_for = [](size_t count, const auto& task) {
    while (count > 0) task(--count);
  };
  EXPECT_TRUE(request.Result() == in_order);
}

TEST(Environment, MayKeepTheGraphOrDropItWithTheSameResult) {
  Request request;
  const std::string freed_at_once = request.Result();
  std::vector<std::shared_ptr<const void>> kept;
  request.environment.discard = [&](auto graph) { kept.push_back(std::move(graph)); };
  EXPECT_TRUE(request.Result() == freed_at_once);
  EXPECT_EQ(kept.size(), 1);
}

TEST(Environment, ATinyGraphThatDescribesHugeTensorsStaysTiny) {
  Request request{.bytes = GraphBytes(R"(
      x = Placeholder() f32[?,1000000]; dense = MatMul(x, f32[1000000,1000000]{1})
      y = Mul(dense, 2.0); filled = Fill([1000000,1000000], 1.0); z = Neg(filled))")};
  request.environment.resources.budget = MemoryBudget(64 << 20);
  const absl::StatusOr<Optimized> result = request.Run();
  EXPECT_TRUE(result.ok() ? result->model.size() < 1000
                          : absl::IsResourceExhausted(result.status()))
      << result.status();
}

}  // namespace
}  // namespace graphfold
