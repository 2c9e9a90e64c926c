#include "passes/pipeline/pipeline_file.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "graphfold/config/pipeline_file.pb.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/graph_def/text_proto.h"
#include "passes/io/small_file.h"

namespace graphfold {
namespace {

bool IsName(absl::string_view name) {
  return !name.empty() && absl::ascii_isalpha(name.front()) &&
         std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

absl::Status AddPipelines(absl::string_view text, Environment& environment) {
  config::PipelineFile file;
  GF_RETURN_IF_ERROR(ParseTextProto(text, environment.resources, file));
  const v1::ListPassesResponse known = ListPasses(environment);
  std::set<std::string> taken;
  for (const v1::PassInfo& pass : known.passes()) taken.insert(pass.name());
  for (const v1::PipelineInfo& pipeline : known.pipelines()) taken.insert(pipeline.name());

  for (const v1::PipelineInfo& pipeline : file.pipelines()) {
    const std::string name = Quoted(pipeline.name());
    if (!IsName(pipeline.name())) {
      return InvalidArgument("the name ", name, " must be a letter, then letters, digits or '_'");
    }
    if (taken.contains(pipeline.name())) {
      return InvalidArgument("there already is a pass or pipeline ", name);
    }
    taken.insert(pipeline.name());
    if (absl::StripAsciiWhitespace(pipeline.passes()).empty()) {
      return InvalidArgument("pipeline ", name, " has no passes");
    }
    environment.pipelines.push_back(pipeline);
  }
  // They are checked once all are added, since one may name another that comes later.
  for (const v1::PipelineInfo& pipeline : file.pipelines()) {
    GF_RETURN_IF_ERROR(WithContext(CheckPipeline(pipeline.name(), environment),
                                   "pipeline " + Quoted(pipeline.name())));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status LoadPipelineFile(const std::string& path, Environment& environment) {
  GF_ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(path));
  return WithContext(AddPipelines(text, environment), Quoted(path));
}

}  // namespace graphfold
