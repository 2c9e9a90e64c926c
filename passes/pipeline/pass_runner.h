#pragma once

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graphfold/v1/report.pb.h"
#include "passes/ir/model.h"
#include "passes/pipeline/optimize.h"
#include "passes/pipeline/parser.h"
#include "passes/rewrite/findings.h"

namespace graphfold {

// Runs passes on a verified model, each on all the graphs that it reaches, and reports on them.
class PassRunner {
 public:
  PassRunner(Model& model, const Environment& environment, bool keep_diffs, Findings& findings,
             v1::Report& report)
      : model_(model),
        environment_(environment),
        keep_diffs_(keep_diffs),
        findings_(findings),
        report_(report) {}

  // Runs the pipeline that the user asked for.
  absl::Status RunPipeline(absl::Span<const PassCall> calls);
  // Runs a pass that nobody asked for by name, which the report lists only if it changed
  // something. Returns whether it did.
  absl::StatusOr<bool> RunImplied(const PassCall& call);
  // Runs these passes again, until none changes anything. They are the last in the report, or its
  // last step changed something.
  absl::Status RepeatUntilStable(absl::Span<const PassCall> cycle);

 private:
  absl::StatusOr<v1::PassReport> Run(const PassCall& call);

  Model& model_;
  const Environment& environment_;
  bool keep_diffs_;
  Findings& findings_;
  v1::Report& report_;
};

}  // namespace graphfold
