#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "passes/ir/attr.h"
#include "passes/ir/op.h"

namespace graphfold {

class Node;

// One output of a node.
struct Value {
  const Node* node = nullptr;
  int port = 0;

  // Of its elements; kInvalid if that is not known.
  DType dtype() const;

  bool operator==(const Value&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const Value& value) {
    return Hash::combine(std::move(hash), value.node, value.port);
  }
};

// A data edge as its reader holds it.
struct Input : Value {
  // The edge's place in the uses of `node`, so that removing it needs no search.
  int use_index = 0;
};

// The far end of an edge: a node, and the edge's place in that node's own list.
// For a use, `slot` is thus the input of `node` that reads the value.
struct Link {
  const Node* node = nullptr;
  int slot = 0;
};

// A node of a Graph, which owns it. It stays at one address and keeps its id for
// the life of the graph, also once erased; so do its strings. Its spans are valid
// until it is next edited.
//
// After verification, a node of a known op has the inputs that its op takes.
class Node {
 public:
  // Dense, from 0, for side tables.
  int id() const { return id_; }
  absl::string_view name() const { return name_; }
  Op op() const { return op_; }
  absl::string_view op_name() const { return def_->name; }
  const OpDef& def() const { return *def_; }
  absl::string_view device() const { return extras().device; }
  bool erased() const { return erased_; }
  // Grows with each edit of the node's op, attributes or inputs.
  uint32_t revision() const { return revision_; }

  Value output(int port = 0) const { return {this, port}; }
  Value input(int slot) const { return inputs_[slot]; }
  int input_count() const { return static_cast<int>(inputs_.size()); }
  absl::Span<const Input> inputs() const { return inputs_; }
  // The readers of all outputs, in no particular but a repeatable order.
  absl::Span<const Link> uses() const { return uses_; }
  // The nodes that this one waits for, and those that wait for it.
  absl::Span<const Link> controls() const { return extras().controls; }
  absl::Span<const Link> control_users() const { return extras().control_users; }
  // Nothing reads this node or waits for it.
  bool is_sink() const { return uses_.empty() && control_users().empty(); }

  // Callers may feed this node.
  bool fed() const { return fed_; }
  // It makes, hands on or reads a buffer that an op such as InplaceAdd writes into.
  bool overwritten() const { return overwritten_; }
  // Nothing is known of its value, whatever its op and inputs are.
  bool opaque() const { return fed_ || overwritten_; }
  // Callers may fetch this output, so it must keep its value.
  bool requested(int port) const { return (requested_ports_ & PortBit(port)) != 0; }
  bool requested() const { return requested_ports_ != 0; }
  // The node must stay, under its name.
  bool pinned() const { return opaque() || requested(); }
  // Whether an output other than 0 is read or requested.
  bool later_outputs_used() const;
  // Whether running the node may matter even if nothing reads it: its op is
  // stateful, unknown, or takes a reference.
  bool has_side_effects() const;

  // The attributes that are written out, in file order.
  absl::Span<const Attr> attrs() const { return attrs_; }
  // These fall back on the op's default; null or nothing if there is none, or
  // if the attribute is of another kind.
  const AttrValue* attr(absl::string_view name) const { return def_->AttrOrDefault(attrs_, name); }
  std::optional<int64_t> IntAttr(absl::string_view name) const;
  std::optional<float> FloatAttr(absl::string_view name) const;
  std::optional<bool> BoolAttr(absl::string_view name) const;
  std::optional<absl::string_view> StringAttr(absl::string_view name) const;
  std::optional<DType> TypeAttr(absl::string_view name) const;
  absl::Span<const int64_t> IntsAttr(absl::string_view name) const;
  // What a Const holds, even a fed one; null for any other node.
  const StoredTensor* value() const { return value_; }

  // Nothing for an op that is not in the table.
  std::optional<int> output_count() const { return def_->TensorCount(def_->outputs, attrs_); }
  // The element type of an output, or kInvalid if it is not known.
  DType output_type(int port = 0) const;
  // The type that the op and its attributes ask of an input, or kInvalid if they do not say.
  DType input_type(int slot) const;
  bool input_is_ref(int slot) const;
  // Whether an output is a reference to a variable's memory.
  bool output_is_ref(int port = 0) const;

  // What an evaluator needs: the op, the attributes and the number of inputs. The copy has no
  // edges, belongs to no graph, and stays as it is when this node is edited.
  Node DetachedCopy() const;

  // The NodeDef's fields that graphfold does not interpret, serialized.
  absl::string_view other_fields() const { return extras().other_fields; }

 private:
  friend class Graph;
  friend class Rewriter;

  // What most nodes lack. Apart, it leaves a large graph a quarter less to read through.
  struct Extras {
    std::vector<Link> controls;
    std::vector<Link> control_users;
    absl::string_view device;
    absl::string_view other_fields;
  };
  static const Extras kNoExtras;

  const Extras& extras() const { return extras_ == nullptr ? kNoExtras : *extras_; }
  Extras& EditExtras();
  void RememberOutputType();
  DType TypeAt(absl::Span<const ArgDef> args, int port) const;
  static uint64_t PortBit(int port) { return uint64_t{1} << std::min(port, 63); }

  int id_ = 0;
  Op op_ = Op::kNotInTable;
  bool erased_ = false;
  bool fed_ = false;
  bool overwritten_ = false;
  // The type of output 0 if an attribute gives it, or else 0. Most edges have this type, and
  // looking it up for each would take a twentieth of a run.
  uint8_t output_type_ = 0;
  uint32_t revision_ = 0;
  uint64_t requested_ports_ = 0;
  const OpDef* def_ = nullptr;
  const StoredTensor* value_ = nullptr;
  std::unique_ptr<Extras> extras_;
  absl::InlinedVector<Link, 1> uses_;
  absl::InlinedVector<Input, 2> inputs_;
  absl::string_view name_;
  Attrs attrs_;
};

inline DType Value::dtype() const { return node->output_type(port); }

// A Const that nothing feeds and that waits for nothing. Waiting for one orders
// nothing.
inline bool IsFreeConstant(const Node& node) {
  return node.op() == Op::kConst && !node.opaque() && node.controls().empty();
}

}  // namespace graphfold
