#pragma once

#include <string>

#include "client/cli/terminal.h"
#include "graphfold/v1/report.pb.h"

namespace graphfold {

// "y = Mul(x, k)", safe to print.
std::string NodeText(const v1::NodeState& node);
// A line that gives `before`, or nothing if `after` reads the same.
std::string WasLine(const char* indent, const v1::NodeState& before, const v1::NodeState& after);

// The passes, the op counts, the notes, the first few remarks of each reason and
// the headline figures. Its length does not grow with the graph.
std::string ReportText(const v1::Report& report, const Palette& palette);

// Every rewrite of every pass: the nodes that it removed, added and changed.
std::string RewritesText(const v1::Report& report, const Palette& palette);

}  // namespace graphfold
