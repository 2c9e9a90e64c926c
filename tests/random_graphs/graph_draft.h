#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "tests/support/array.h"

namespace graphfold::test {

// A tensor of the graph being drafted, with the sizes that it has when the test runs.
struct Flow {
  std::string name;
  Dims dims;

  int64_t rank() const { return std::ssize(dims); }
};

// Graph text as it grows, with the choices that any node is subject to: control edges,
// devices, being fed or fetched, and how a constant is spelled.
class GraphDraft {
 public:
  // Where nodes are being added.
  struct Scope {
    // Outside any branch, loop and function, so that a node may be fed or fetched.
    bool is_top = true;
    // What constants wait for, to lie in a branch or a loop.
    std::string pivot;
    // What brings `$0`, a constant outside, into this branch or loop; and its output to read.
    std::string gate;
    std::string gate_port;
    // Nodes that others in this scope may wait for.
    std::vector<std::string> nodes;
    // Constants to share, by their literal.
    std::map<std::string, std::string> constants;
  };

  explicit GraphDraft(uint32_t seed);

  // The standard's distributions differ between libraries, so these use the engine alone.
  int64_t Between(int64_t low, int64_t high);
  bool OneIn(int64_t n) { return Between(1, n) == 1; }
  const char* Pick(std::initializer_list<const char*> choices);

  // Adds `op(inputs) attributes`, and returns its name.
  std::string Node(const std::string& op, const std::vector<std::string>& inputs,
                   const std::string& attributes = "");
  // Adds a node exactly as it is written.
  template <typename... Pieces>
  std::string Exactly(absl::string_view definition, const Pieces&... pieces) {
    std::string name = NewName();
    text += name + " = " + absl::Substitute(definition, pieces...) + "\n";
    return name;
  }
  std::string NewName() { return "n" + std::to_string(++names_); }

  // A float constant; `values` is "rand" or "pos". An empty `of_type` means `type`.
  std::string Floats(const Dims& dims, const std::string& values = "rand",
                     const std::string& of_type = "");
  std::string Ints(const Dims& values);
  std::string Constant(const std::string& literal);

  std::string text;
  Scope scope;
  std::string type;
  bool channels_first = false;

 private:
  std::string Add(const std::string& definition, bool may_be_fed);

  std::mt19937 random_;
  int names_ = 0;
  // Most graphs have few obstacles, so that long folds happen too.
  int64_t calm_ = 0;
};

// "[1,2]".
std::string ListText(const Dims& values);

}  // namespace graphfold::test
