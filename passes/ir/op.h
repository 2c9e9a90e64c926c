#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "passes/ir/attr.h"

namespace graphfold {

// Every op of TensorFlow's registry: Op::kConv2D, Op::kMul.
enum class Op : uint16_t {
#define GF_OP(name, stateful, inputs, outputs, attrs) k##name,
#include "passes/ir/op_table.inc"
#undef GF_OP
  // A custom op, or a direct call of a library function.
  kNotInTable,
};

absl::string_view NameOf(Op op);

// An input or output of an op: one tensor, or a list of them.
struct ArgDef {
  absl::string_view name;
  bool is_ref = false;
  // Exactly one of these three gives the type.
  DType type = DType::kInvalid;
  absl::string_view type_attr;
  absl::string_view type_list_attr;
  // If not empty, the attribute that counts the tensors.
  absl::string_view number_attr;
  // Whether its type attribute is that of the op's first output, which a Node remembers.
  bool is_typed_as_output = false;
};

struct AttrDef {
  absl::string_view name;
  // As an OpDef spells it: "int", "list(type)".
  absl::string_view type;
  std::optional<AttrValue> default_value;
};

// What the op table knows of one op. For an op that is not in it, only the name
// is set, and it counts as stateful.
struct OpDef {
  static OpDef Named(absl::string_view name);

  // The attribute in `given`, or else its default, or else null.
  const AttrValue* AttrOrDefault(absl::Span<const Attr> given, absl::string_view attr) const;
  // How many tensors `arg` stands for on a node with the attributes `given`, or
  // nothing if they do not say.
  std::optional<int> TensorCount(const ArgDef& arg, absl::Span<const Attr> given) const;
  std::optional<int> TensorCount(absl::Span<const ArgDef> args,
                                 absl::Span<const Attr> given) const {
    if (!has_lists) return args.size();
    return CountWithLists(args, given);
  }
  std::optional<int> CountWithLists(absl::Span<const ArgDef> args,
                                    absl::Span<const Attr> given) const;

  Op op = Op::kNotInTable;
  std::string name;
  bool stateful = true;
  // Whether an input or output may stand for more or fewer tensors than one.
  bool has_lists = true;
  std::vector<ArgDef> inputs;
  std::vector<ArgDef> outputs;
  std::vector<AttrDef> attrs;
};

// The ops that give a graph its branches and loops, with their variants for references.
inline bool IsSwitch(Op op) { return op == Op::kSwitch || op == Op::kRefSwitch; }
inline bool IsMerge(Op op) { return op == Op::kMerge || op == Op::kRefMerge; }
inline bool IsEnter(Op op) { return op == Op::kEnter || op == Op::kRefEnter; }
inline bool IsExit(Op op) { return op == Op::kExit || op == Op::kRefExit; }
inline bool IsNextIteration(Op op) {
  return op == Op::kNextIteration || op == Op::kRefNextIteration;
}

}  // namespace graphfold
