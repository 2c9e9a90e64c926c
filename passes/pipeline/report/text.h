#pragma once

#include <string>

#include "graphfold/v1/description.pb.h"
#include "graphfold/v1/report.pb.h"
#include "graphfold/v1/service.pb.h"
#include "passes/pipeline/report/format.h"

// Each result as text for people. Users' text in it is escaped.
namespace graphfold {

// The passes, the op counts, the notes, the first few remarks of each reason and
// the headline figures. Its length does not grow with the graph.
std::string ReportText(const v1::Report& report, const Palette& palette);

// Every rewrite of every pass: the nodes that it removed, added and changed.
std::string RewritesText(const v1::Report& report, const Palette& palette);

// Long lists are cut short.
std::string InspectionText(const v1::Inspection& inspection, const Palette& palette);

// One line per difference, then the totals; nothing if the models are the same.
std::string ComparisonText(const v1::Comparison& comparison, const Palette& palette);

// The verdict, and the first few outputs, worst first; nothing if it has none.
std::string VerificationText(const v1::Verification& verification, const Palette& palette);
// "2 seeded samples".
std::string SamplesText(const v1::Verification& verification);
// What follows the output's name: "is off by up to 0.5 in values up to 2 (12.0 dB)".
std::string DiscrepancyText(const v1::Verification::Output& output);

// Each pass with its parameters, and each named pipeline with its passes.
std::string PassListText(const v1::ListPassesResponse& list, const Palette& palette);

std::string QuantizationText(const v1::Quantization& quantization, const Palette& palette);

}  // namespace graphfold
