#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graphfold/v1/report.pb.h"

namespace graphfold {

struct OpCountChange {
  std::string op;
  uint64_t before = 0;
  uint64_t after = 0;
};

// Every op of either graph, by name.
std::vector<OpCountChange> OpCountChanges(const v1::Report& report);

// The remarks of one reason, batch norms first. Never empty; points into the report.
using RemarkGroup = std::vector<const v1::Remark*>;

// The largest group comes first.
std::vector<RemarkGroup> RemarksByReason(const v1::Report& report);

// "TRAINING_MODE: 3 batch norms and 1 scaling".
std::string GroupTitle(const RemarkGroup& group);

// "Folded 52 of 53 batch norms.", or nothing if the model had none.
std::string FoldedSentence(const v1::Report& report);

}  // namespace graphfold
