#include "client/cli/report_figures.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/figures.h"

namespace graphfold {

std::vector<OpCountChange> OpCountChanges(const v1::Report& report) {
  std::map<std::string, OpCountChange> by_op;
  for (const auto& count : report.before().op_counts()) by_op[count.op()].before = count.count();
  for (const auto& count : report.after().op_counts()) by_op[count.op()].after = count.count();
  std::vector<OpCountChange> changes;
  changes.reserve(by_op.size());
  for (const auto& [op, change] : by_op) changes.push_back({op, change.before, change.after});
  return changes;
}

std::vector<RemarkGroup> RemarksByReason(const v1::Report& report) {
  std::map<v1::Reason, RemarkGroup> by_reason;
  for (const v1::Remark& remark : report.remarks()) by_reason[remark.reason()].push_back(&remark);
  std::vector<RemarkGroup> groups;
  for (auto& [reason, group] : by_reason) {
    std::stable_partition(group.begin(), group.end(), std::mem_fn(&v1::Remark::is_batch_norm));
    groups.push_back(std::move(group));
  }
  std::ranges::stable_sort(groups, std::greater(), &RemarkGroup::size);
  return groups;
}

std::string GroupTitle(const RemarkGroup& group) {
  const size_t batch_norms = std::ranges::count_if(group, &v1::Remark::is_batch_norm);
  std::vector<std::string> counts;
  if (batch_norms > 0) counts.push_back(CountText(batch_norms, "batch norm"));
  if (batch_norms < group.size())
    counts.push_back(CountText(group.size() - batch_norms, "scaling"));
  const v1::Reason reason = group.front()->reason();
  // A newer server may know more reasons.
  const std::string name =
      v1::Reason_IsValid(reason) ? v1::Reason_Name(reason) : absl::StrCat("Reason ", reason);
  return absl::StrCat(name, ": ", absl::StrJoin(counts, " and "));
}

std::string FoldedSentence(const v1::Report& report) {
  const uint64_t total = report.batch_norms_folded() + report.batch_norms_left();
  if (total == 0) return "";
  return absl::StrCat("Folded ", CountText(report.batch_norms_folded()), " of ",
                      CountText(total, "batch norm"), ".");
}

}  // namespace graphfold
