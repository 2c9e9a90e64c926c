#pragma once

// Graphs as text, one node to a line (or after `;`), in any order:
//
//   [feed] [fetch[:PORT]] NAME = OP(INPUT, ...) [TYPE[DIMS]] [KEY=VALUE]... [@DEVICE]
//   [feed] [fetch] NAME = LITERAL [KEY=VALUE]... [@DEVICE]
//   function NAME(ARG: TYPE, ...) -> (RESULT, ..., ^CONTROL, ...) [KEY=VALUE]... {
//     NODES
//   }
//
// INPUT    `a`, `a:1`, `^a`, or a literal, which becomes the Const `NAME/argI` (I from 0).
//          `c = Const(2.0, ^a)` gives a constant a control input.
//          `params[3]` stands for the four parameters of a fused batch norm.
// TYPE     f16 bf16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64 bool string resource quint8
// DIMS     `[1,?,3]`, or `[*]` for an unknown rank. Sets `dtype` and `shape`.
// LITERAL  `2` and `[[1,2],[3,4]]` are i32, and `true` is bool.
//          `2.5`, `[1.0,2]`, `rand[2,3]` (0.25 to 1, either sign) and `pos[3]` (0.5 to 1.5)
//          take the float type of the node's other inputs, or else f32.
//          `f16[2]{1,2}`, `f64[3]{rand}` and `f32[3]{pos}` name their type. With fewer
//          values than elements, they are stored as a list whose last value repeats.
// VALUE    `1`, `0.5`, `true`, `f32`, `NCHW`, `"any text"`, `shape[1,?]`, `&function`,
//          `f32[2]{1,2}`, or a list of one of these. `none` leaves an attribute out.
//
// What TensorFlow requires is filled in: `T` and the other types, `N`, unit strides and
// VALID padding. `is_training` is not, and so means true. `sample=LITERAL` is no attribute,
// but the value that a test feeds; without it values are random and `?` is 2. A function
// must be defined before it is called. `#` starts a comment.

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/array.h"

namespace graphfold::test {

struct NodeText {
  bool feed = false;
  // As Optimize() takes them: "y", "y:1".
  std::vector<std::string> fetches;
  std::string name;
  std::string op;
  std::vector<std::string> inputs;
  std::vector<std::pair<std::string, std::string>> attributes;
  std::optional<std::string> device;
};

struct FunctionText {
  std::string name;
  std::vector<std::pair<std::string, Type>> arguments;
  std::vector<std::string> results;
  std::vector<std::pair<std::string, std::string>> attributes;
  std::vector<NodeText> nodes;
};

struct GraphText {
  std::vector<NodeText> nodes;
  std::vector<FunctionText> functions;
};

struct Literal {
  // Its values are as written: there may be fewer than elements.
  Array array;
  // False for a bare `f32[2,3]`.
  bool has_values = true;
};

// All of these throw std::runtime_error on bad text.
GraphText ParseGraphText(const std::string& text);

bool IsLiteral(const std::string& text);
// Random values depend on `seed` alone.
Literal ParseLiteral(const std::string& text, Type float_type, const std::string& seed);

// "[1,?]"; nothing for "[*]".
std::optional<Dims> ParseDims(const std::string& text);
// The items of "[a, b]", "(a, b)" or "{a, b}".
std::vector<std::string> ParseList(const std::string& text);

std::optional<Type> TypeNamed(const std::string& name);
std::string TypeName(Type type);

}  // namespace graphfold::test
