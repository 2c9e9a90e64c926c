#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "passes/analysis/pass_context.h"
#include "passes/base/errors.h"

namespace graphfold {

// The nodes that a pass was asked to change and did not, as one note per cause.
// Batch norms get remarks instead; see PassContext::Missed().
class LeftAlone {
 public:
  // `cause` is a literal that completes "because".
  void Add(const Node& node, absl::string_view cause) {
    Group& group = groups_[cause];
    if (group.count++ == 0) group.first = node.name();
  }

  void Tell(absl::string_view pass, PassContext& context) const {
    for (const auto& [cause, group] : groups_) {
      const std::string others =
          group.count == 1 ? "" : absl::StrCat(" and ", group.count - 1, " more");
      context.Note(absl::StrCat(pass, " left ", Quoted(group.first), others, " alone, because ",
                                cause, "."));
    }
  }

 private:
  struct Group {
    absl::string_view first;
    size_t count = 0;
  };

  std::map<absl::string_view, Group> groups_;
};

}  // namespace graphfold
