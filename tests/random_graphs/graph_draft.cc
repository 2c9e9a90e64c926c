#include "tests/random_graphs/graph_draft.h"

#include "absl/strings/str_join.h"

namespace graphfold::test {

GraphDraft::GraphDraft(uint32_t seed) : random_(seed) {
  type = Pick({"f32", "f32", "f32", "f32", "f32", "f64", "f64", "f16", "bf16"});
  channels_first = OneIn(3);
  calm_ = OneIn(3) ? 1 : 5;
}

int64_t GraphDraft::Between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random_() % (high - low + 1));
}

const char* GraphDraft::Pick(std::initializer_list<const char*> choices) {
  return choices.begin()[Between(0, std::ssize(choices) - 1)];
}

std::string GraphDraft::Node(const std::string& op, const std::vector<std::string>& inputs,
                             const std::string& attributes) {
  std::string list = absl::StrJoin(inputs, ", ");
  if (!scope.nodes.empty() && OneIn(5 * calm_)) {
    list += ", ^" + scope.nodes[Between(0, std::ssize(scope.nodes) - 1)];
  }
  // TensorFlow may run an If though it is fed.
  return Add(op + "(" + list + ") " + attributes, /*may_be_fed=*/!op.ends_with("If"));
}

std::string GraphDraft::Add(const std::string& definition, bool may_be_fed) {
  std::string name = NewName();
  if (scope.is_top && may_be_fed && OneIn(30 * calm_)) {
    text += "feed ";
  } else {
    // TensorFlow does not run a fed node, so waiting for one means little.
    scope.nodes.push_back(name);
    if (scope.is_top && OneIn(12 * calm_)) text += "fetch ";
  }
  text += name + " = " + definition + (OneIn(30 * calm_) ? " @/device:CPU:0\n" : "\n");
  return name;
}

std::string GraphDraft::Floats(const Dims& dims, const std::string& values,
                               const std::string& of_type) {
  const std::string head = (of_type.empty() ? type : of_type) + ListText(dims);
  const std::string literal = head + "{" + values + "}";
  if (scope.constants.contains(literal) && OneIn(3)) return scope.constants.at(literal);
  std::string stored = literal;
  if (OneIn(8)) {
    stored = head + (values == "pos" ? Pick({"{1}", "{0.75}"}) : Pick({"{1}", "{-1}", "{0}"}));
  } else if (Count(dims) > 2 && OneIn(12)) {
    stored = head + (values == "pos" ? "{1.25,0.5}" : "{0,-0.75}");
  }
  std::string name = !scope.gate.empty() && OneIn(2)
                         ? Exactly(scope.gate, Exactly("Const($0)", stored)) + scope.gate_port
                         : Constant(stored);
  if (OneIn(4)) name = Node("Identity", {name});
  if (OneIn(12)) name = Node("Mul", {name, Floats({}, "pos", of_type)});
  return scope.constants[literal] = name;
}

std::string GraphDraft::Ints(const Dims& values) { return Constant(ListText(values)); }

std::string GraphDraft::Constant(const std::string& literal) {
  std::string waits = scope.pivot;
  if (waits.empty() && !scope.nodes.empty() && OneIn(12 * calm_)) {
    waits = scope.nodes[Between(0, std::ssize(scope.nodes) - 1)];
  }
  return Add("Const(" + literal + (waits.empty() ? ")" : ", ^" + waits + ")"),
             /*may_be_fed=*/literal.ends_with('}'));
}

std::string ListText(const Dims& values) { return "[" + absl::StrJoin(values, ",") + "]"; }

}  // namespace graphfold::test
