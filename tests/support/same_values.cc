#include "tests/support/same_values.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/support/graph_text.h"

namespace graphfold::test {
namespace {

Array RandomFeed(const tf::NodeDef& placeholder, int round) {
  const auto type = static_cast<Type>(placeholder.attr().at("dtype").type());
  Dims dims;
  if (placeholder.attr().contains("shape")) {
    for (const auto& dim : placeholder.attr().at("shape").shape().dim()) {
      dims.push_back(dim.size() < 0 ? 2 : dim.size());
    }
  }
  if (!IsFloat(type)) return Generate(type, dims, [&](const Dims&) { return round % 2; });
  const std::string literal = "rand[" + absl::StrJoin(dims, ",") + "]";
  return ParseLiteral(literal, type, absl::StrCat(placeholder.name(), round)).array;
}

// As a share of the output's largest value, by the coarsest type on the way to it.
double Tolerance(Array expected) {
  TrackRounding({}, expected);
  if (expected.epsilon >= 0x1p-7) return 6e-2;
  if (expected.epsilon >= 0x1p-10) return 1e-2;
  return expected.epsilon >= 0x1p-23 ? 1e-4 : 1e-12;
}

// An output may be far smaller than its terms. A batch norm that is spelled out rounds four of
// them: the scale, the product, the shift and the sum.
double Slack(const Array& expected) { return 4 * expected.largest_rounding; }

Array ParseSetting(const tf::GraphDef& graph, const std::string& name, const std::string& text) {
  Array value = ParseLiteral(text, kF64, name).array;
  for (const tf::NodeDef& node : graph.node()) {
    if (node.name() == name) value.type = static_cast<Type>(node.attr().at("dtype").type());
  }
  return Rounded(value);
}

}  // namespace

Feeds SampleFeeds(const TestGraph& graph, int round) {
  Feeds feeds = graph.samples;
  for (const tf::NodeDef& node : graph.def.node()) {
    if (node.op() == "Placeholder") feeds.emplace(node.name(), RandomFeed(node, round));
  }
  for (const std::string& name : graph.feeds) {
    if (feeds.contains(name)) continue;
    Array value = Interpret(graph.def, feeds, {name})[0];
    for (double& element : value.values) {
      if (IsFloat(value.type)) element = element * 0.75 + 0.125;
      if (value.type == kBool) element = round % 2;
    }
    feeds[name] = Rounded(value);
  }
  return feeds;
}

std::string ValueDifference(const TestGraph& original, const tf::GraphDef& result,
                            const std::vector<std::string>& fetches,
                            const std::map<std::string, std::string>& set) {
  for (int round = 0; round < 2; ++round) {
    std::string stage = "the original";
    try {
      Feeds feeds = SampleFeeds(original, round);
      for (const auto& [name, text] : set) feeds[name] = ParseSetting(original.def, name, text);
      const std::vector<Array> expected = Interpret(original.def, feeds, fetches);
      stage = "the result";
      for (const auto& setting : set) feeds.erase(setting.first);
      const std::vector<Array> actual = Interpret(result, feeds, fetches);
      for (size_t i = 0; i < fetches.size(); ++i) {
        const std::string difference =
            Difference(expected[i], actual[i], Tolerance(expected[i]), Slack(expected[i]));
        if (!difference.empty()) return fetches[i] + " " + difference;
      }
    } catch (const std::exception& error) {
      return stage + " does not run: " + error.what();
    }
  }
  return "";
}

std::string StructuralFault(const tf::GraphDef& graph) {
  std::set<std::string> names;
  for (const tf::NodeDef& node : graph.node()) {
    if (!names.insert(node.name()).second) return "two nodes are named " + node.name();
  }
  for (const tf::NodeDef& node : graph.node()) {
    bool after_control = false;
    for (const std::string& input : node.input()) {
      const bool is_control = input.starts_with('^');
      if (after_control && !is_control) return node.name() + " has data after a control input";
      after_control = is_control;
      const std::string name = input.substr(0, input.find(':')).substr(is_control ? 1 : 0);
      if (!names.contains(name)) return node.name() + " reads the missing node " + name;
    }
    if (!node.attr().contains("_class")) continue;
    for (const std::string& place : node.attr().at("_class").list().s()) {
      if (place.starts_with("loc:@") && !names.contains(place.substr(5))) {
        return node.name() + " is placed with the missing node " + place;
      }
    }
  }
  return "";
}

}  // namespace graphfold::test
