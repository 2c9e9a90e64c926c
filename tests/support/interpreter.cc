#include "tests/support/interpreter.h"

#include <algorithm>
#include <optional>
#include <stdexcept>

#include "absl/strings/str_split.h"
#include "tests/support/graph_def.h"
#include "tests/support/naive_ops.h"

namespace graphfold::test {
namespace {

constexpr int64_t kMostIterations = 100;

const OpTable& Ops() {
  static const OpTable all_ops = [] {
    OpTable table;
    AddMathOps(table);
    AddShapeOps(table);
    AddLayerOps(table);
    return table;
  }();
  return all_ops;
}

OpCall WithAttributes(const tf::NodeDef& node, Arrays inputs) {
  OpCall call{node.op(), std::move(inputs)};
  for (const auto& [key, value] : node.attr()) {
    if (value.has_s()) call.texts[key] = value.s();
    if (value.has_func()) call.texts[key] = value.func().name();
    if (value.has_i()) call.numbers[key] = {static_cast<double>(value.i())};
    if (value.has_f()) call.numbers[key] = {value.f()};
    if (value.has_b()) call.numbers[key] = {value.b() ? 1.0 : 0.0};
    if (value.has_type()) call.numbers[key] = {static_cast<double>(value.type())};
    if (value.has_list())
      call.numbers[key].assign(value.list().i().begin(), value.list().i().end());
  }
  return call;
}

// A scalar is true unless it is zero, and any other array unless it is empty.
bool IsTrue(const Array& condition) {
  return condition.rank() == 0 ? condition.At({}) != 0 : !condition.values.empty();
}

// Evaluates the main graph, or one call of a function, on demand.
class Evaluator {
 public:
  // The iteration of each loop around a node, outermost first.
  using Frame = std::vector<int64_t>;

  Evaluator(const google::protobuf::RepeatedPtrField<tf::NodeDef>& nodes,
            const tf::FunctionDefLibrary& library, Feeds feeds)
      : library_(library), feeds_(std::move(feeds)) {
    for (const tf::NodeDef& node : nodes) nodes_[node.name()] = &node;
  }

  // Of "a", "a:1", "a:output:1" or "^a". A control input carries only whether it is dead.
  Array Value(const std::string& input, const Frame& frame = {}) {
    const bool is_control = input.starts_with('^');
    const std::vector<std::string> parts = absl::StrSplit(input.substr(is_control ? 1 : 0), ':');
    const std::string& name = parts[0];
    size_t port = parts.size() > 1 ? std::stoul(parts.back()) : 0;
    if (feeds_.contains(name) && port == 0) return feeds_.at(name);
    Require(nodes_.contains(name), "there is no node " + name);
    if (parts.size() == 3) {
      const std::vector<std::string> names = OutputNames(nodes_.at(name)->op(), library_);
      if (names.size() > 1) port += std::ranges::find(names, parts[1]) - names.begin();
    }
    const Outputs& outputs = Run(*nodes_.at(name), frame);
    if (is_control || !outputs || outputs->empty()) return {.dead = !outputs};
    Require(port < outputs->size(), "there is no output " + input);
    return (*outputs)[port];
  }

 private:
  // Nothing if the node is dead.
  using Outputs = std::optional<Arrays>;

  const Outputs& Run(const tf::NodeDef& node, const Frame& frame) {
    const std::pair key(node.name(), frame);
    if (done_.contains(key)) return done_.at(key);
    Require(++visits_[key] == 1, "there is a cycle through " + node.name());
    return done_[key] = Route(node, frame);
  }

  Outputs Route(const tf::NodeDef& node, Frame frame) {
    if (IsOneOf(node.op(), "Merge RefMerge")) return Merge(node, frame);
    if (node.op() == "Exit") return Exit(node, frame);
    if (IsOneOf(node.op(), "Enter NextIteration")) {
      Require(!frame.empty(), node.name() + " is read outside its loop");
      if (node.op() == "Enter") {
        frame.pop_back();
      } else if (--frame.back() < 0) {
        return std::nullopt;
      }
    }
    Require(frame.empty() || node.input_size() > 0, node.name() + " is read inside a loop");
    Arrays inputs;
    bool dead = false;
    for (const std::string& input : node.input()) {
      Array value = Value(input, frame);
      dead |= value.dead;
      if (!input.starts_with('^')) inputs.push_back(std::move(value));
    }
    if (dead) return std::nullopt;
    try {
      return Compute(node, WithAttributes(node, std::move(inputs)));
    } catch (const std::exception& error) {
      throw std::runtime_error(node.name() + " (" + node.op() + "): " + error.what());
    }
  }

  Outputs Merge(const tf::NodeDef& node, const Frame& frame) {
    const auto loops_back = [&](const std::string& input) {
      return nodes_.contains(input) && nodes_.at(input)->op() == "NextIteration";
    };
    const bool is_repeat =
        !frame.empty() && frame.back() > 0 && std::ranges::any_of(node.input(), loops_back);
    Outputs outputs;
    for (int i = 0; i < node.input_size(); ++i) {
      if (is_repeat && !loops_back(node.input(i))) continue;
      Array value = Value(node.input(i), frame);
      if (outputs || value.dead || node.input(i).starts_with('^')) continue;
      outputs = {std::move(value), {kI32, {}, {static_cast<double>(i)}}};
    }
    return outputs;
  }

  Outputs Exit(const tf::NodeDef& node, Frame frame) {
    for (frame.push_back(0); frame.back() < kMostIterations; ++frame.back()) {
      if (Array value = Value(node.input(0), frame); !value.dead) return Arrays{std::move(value)};
    }
    return std::nullopt;
  }

  Arrays Compute(const tf::NodeDef& node, const OpCall& call) {
    const std::string& op = call.op;
    const auto has_type_t = [&](const Array& input) { return input.type == call.Int("T"); };
    Require(call.Ints("T").empty() || std::ranges::any_of(call.inputs, has_type_t),
            "T is the type of no input");
    Require(!node.attr().contains("N") ||
                call.Int("N") + (op.starts_with("Concat") ? 1 : 0) == std::ssize(call.inputs),
            "N is not the number of inputs");
    if (Ops().contains(op)) {
      Arrays outputs = Ops().at(op)(call);
      for (Array& output : outputs) TrackRounding(call.inputs, output);
      return outputs;
    }
    if (op == "Const") return {Decode(node.attr().at("value").tensor())};
    if (IsOneOf(op,
                "Identity IdentityN StopGradient PreventGradient Snapshot CheckNumerics NoOp "
                "PlaceholderWithDefault Enter NextIteration LoopCond")) {
      return call.inputs;
    }
    if (IsOneOf(op, "Switch RefSwitch")) {
      Arrays outputs(2, {.dead = true});
      outputs[call[1].At({}) != 0 ? 1 : 0] = call[0];
      return outputs;
    }
    if (op == "Assert") {
      Require(IsTrue(call[0]), "the assertion failed");
      return {};
    }
    Require(op != "Placeholder", "it is not fed");
    return ComputeWithFunctions(node, call);
  }

  Arrays ComputeWithFunctions(const tf::NodeDef& node, const OpCall& call) {
    Arrays values = call.inputs;
    if (IsOneOf(call.op, "While StatelessWhile")) {
      while (IsTrue(Call(call.Text("cond"), values).at(0)))
        values = Call(call.Text("body"), values);
      return values;
    }
    if (call.op.ends_with("PartitionedCall")) return Call(call.Text("f"), values);
    if (IsOneOf(call.op, "If StatelessIf")) {
      values.erase(values.begin());
      return Call(call.Text(IsTrue(call[0]) ? "then_branch" : "else_branch"), values);
    }
    if (IsOneOf(call.op, "Case StatelessCase")) {
      values.erase(values.begin());
      const auto& branches = node.attr().at("branches").list().func();
      const auto index = static_cast<int>(call[0].At({}));
      const bool in_range = index >= 0 && index < branches.size();
      return Call(branches[in_range ? index : branches.size() - 1].name(), values);
    }
    return Call(call.op, values);
  }

  Arrays Call(const std::string& name, const Arrays& arguments) {
    const tf::FunctionDef* function = FindFunction(library_, name);
    Require(function != nullptr, "the interpreter has no op or function " + name);
    Feeds feeds;
    for (const auto& argument : function->signature().input_arg()) {
      feeds.emplace(argument.name(), arguments.at(feeds.size()));
    }
    Evaluator body(function->node_def(), library_, std::move(feeds));
    for (const auto& control : function->control_ret()) body.Value("^" + control.second);
    Arrays results;
    for (const auto& result : function->signature().output_arg()) {
      results.push_back(body.Value(function->ret().at(result.name())));
    }
    return results;
  }

  const tf::FunctionDefLibrary& library_;
  Feeds feeds_;
  std::map<std::string, const tf::NodeDef*> nodes_;
  std::map<std::pair<std::string, Frame>, int> visits_;
  std::map<std::pair<std::string, Frame>, Outputs> done_;
};

}  // namespace

std::vector<Array> Interpret(const tf::GraphDef& graph, const Feeds& feeds,
                             const std::vector<std::string>& fetches) {
  Evaluator evaluator(graph.node(), graph.library(), feeds);
  Arrays values;
  for (const std::string& fetch : fetches) values.push_back(evaluator.Value(fetch));
  return values;
}

}  // namespace graphfold::test
