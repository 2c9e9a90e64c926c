// The matchers of pass_test.h.

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/util/message_differencer.h"
#include "tests/support/graph_def.h"
#include "tests/support/graph_text.h"
#include "tests/support/pass_test.h"

namespace graphfold {
namespace {

// A matcher made of a function that says what is wrong, or nothing.
class Check {
 public:
  using is_gtest_matcher = void;  // NOLINT(readability-identifier-naming)

  Check(std::string description, std::function<std::string(const PassRun&)> fault)
      : description_(std::move(description)), fault_(std::move(fault)) {}

  bool MatchAndExplain(const PassRun& run, std::ostream* out) const {
    const std::string fault = fault_(run);
    if (out != nullptr) *out << fault;
    return fault.empty();
  }
  void DescribeTo(std::ostream* out) const { *out << description_; }
  void DescribeNegationTo(std::ostream* out) const { *out << "not: " << description_; }

 private:
  std::string description_;
  std::function<std::string(const PassRun&)> fault_;
};

Check OnSuccess(std::string description, const std::function<std::string(const PassRun&)>& fault) {
  return {std::move(description),
          [fault](const PassRun& run) { return run.status.ok() ? fault(run) : "the run failed"; }};
}

class NodeMatcher {
 public:
  explicit NodeMatcher(const std::string& bytes) : graph_(test::ParseGraphDef(bytes)) {
    for (const tf::NodeDef& node : graph_.node()) nodes_[node.name()] = &node;
  }

  // Goes from the last line up, so that a reader binds `$a` before its line is reached.
  std::string Fault(const std::string& text, bool is_complete) {
    const std::vector<test::NodeText> lines = test::ParseGraphText(text).nodes;
    std::set<std::string> listed;
    for (auto line = lines.rbegin(); line != lines.rend(); ++line) {
      const std::string name = bound_.contains(line->name) ? bound_.at(line->name) : line->name;
      if (!nodes_.contains(name)) return "there is no node " + name;
      const std::string part = DifferingPart(*line, *nodes_.at(name));
      if (!part.empty()) return absl::StrCat(name, " differs in ", part);
      listed.insert(name);
    }
    for (const auto& [name, node] : nodes_) {
      const bool is_source = node->op() == "Const" || node->op() == "Placeholder";
      if (is_complete && !is_source && !listed.contains(name)) return name + " is there too";
    }
    return "";
  }

 private:
  std::string DifferingPart(const test::NodeText& want, const tf::NodeDef& node) {
    if (want.op != node.op()) return "its op";
    if (want.device && *want.device != node.device()) return "its device";
    for (const auto& [key, text] : want.attributes) {
      const bool is_there = node.attr().contains(key);
      if (is_there != (text != "none")) return key;
      if (is_there &&
          test::AttrText(node.attr().at(key)) != test::AttrText(test::ParseAttrValue(key, text))) {
        return key;
      }
    }
    std::vector<std::string> patterns = want.inputs;
    if (want.op == "Const") {
      if (!InputMatches(patterns.at(0), node.name())) return "its value";
      patterns.erase(patterns.begin());
    }
    std::vector<std::string> left(node.input().begin(), node.input().end());
    if (patterns.size() != left.size()) return "its number of inputs";
    for (const std::string& pattern : patterns) {
      const auto end = pattern[0] == '^' ? left.end() : left.begin() + 1;
      const auto match = std::find_if(left.begin(), end, [&](const std::string& input) {
        return InputMatches(pattern, input);
      });
      if (match == end) return "the input " + pattern;
      left.erase(match);
    }
    return "";
  }

  bool InputMatches(const std::string& pattern, const std::string& input) {
    if ((pattern[0] == '^') != (input[0] == '^')) return false;
    if (pattern[0] == '^') return InputMatches(pattern.substr(1), input.substr(1));
    if (pattern == "_") return true;
    if (pattern[0] == '$') return bound_.emplace(pattern, input).first->second == input;
    if (!test::IsLiteral(pattern)) return pattern == input || pattern + ":0" == input;
    if (!nodes_.contains(input) || nodes_.at(input)->op() != "Const") return false;
    const test::Array value = test::Decode(nodes_.at(input)->attr().at("value").tensor());
    const test::Literal want =
        test::ParseLiteral(pattern, test::IsFloat(value.type) ? value.type : test::kF32, input);
    if (!want.has_values) return want.array.type == value.type && want.array.dims == value.dims;
    return test::Difference(test::Decode(test::Encode(want.array)), value, 1e-6).empty();
  }

  tf::GraphDef graph_;
  std::map<std::string, const tf::NodeDef*> nodes_;
  std::map<std::string, std::string> bound_;
};

}  // namespace

testing::Matcher<const PassRun&> Becomes(const std::string& nodes) {
  return OnSuccess("becomes " + nodes,
                   [=](const PassRun& run) { return NodeMatcher(run.after).Fault(nodes, true); });
}

testing::Matcher<const PassRun&> HasNodes(const std::string& nodes) {
  return OnSuccess("has " + nodes,
                   [=](const PassRun& run) { return NodeMatcher(run.after).Fault(nodes, false); });
}

testing::Matcher<const PassRun&> HasNoOps(const std::vector<std::string>& ops) {
  return OnSuccess("has no " + absl::StrJoin(ops, " or "), [=](const PassRun& run) {
    const auto found = std::ranges::find_if(ops, [&](const auto& op) { return run.Count(op) > 0; });
    return found == ops.end() ? "" : "it has a " + *found;
  });
}

testing::Matcher<const PassRun&> Refuses(const std::string& node, v1::Reason reason,
                                         const std::string& blocker) {
  const auto fits = [=](const v1::Remark& remark) {
    return remark.node() == node && remark.reason() == reason && !remark.message().empty() &&
           (blocker.empty() || remark.blocker() == blocker);
  };
  return OnSuccess("refuses " + node + ": " + v1::Reason_Name(reason) + " " + blocker,
                   [=](const PassRun& run) {
                     return std::ranges::any_of(run.report.remarks(), fits) ? "" : "no such remark";
                   });
}

testing::Matcher<const PassRun&> IsUnchanged() {
  return OnSuccess("is unchanged", [](const PassRun& run) {
    std::string changes;
    google::protobuf::util::MessageDifferencer differencer;
    differencer.ReportDifferencesToString(&changes);
    const bool same =
        run.after == run.before ||
        differencer.Compare(test::ParseGraphDef(run.before), test::ParseGraphDef(run.after));
    return same ? "" : "it changed: " + changes.substr(0, 500);
  });
}

testing::Matcher<const PassRun&> Succeeds() {
  return OnSuccess("succeeds", [](const PassRun&) { return ""; });
}

testing::Matcher<const PassRun&> Fails(const std::string& text, absl::StatusCode code) {
  return Check("fails with " + absl::StatusCodeToString(code) + ": " + text,
               [=](const PassRun& run) {
                 const bool fits =
                     run.status.code() == code && absl::StrContains(run.status.message(), text);
                 return fits ? "" : "the status differs";
               });
}

}  // namespace graphfold
