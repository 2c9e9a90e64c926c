#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "passes/base/pages.h"
#include "passes/base/shared_bytes.h"
#include "passes/ir/growth_meter.h"
#include "passes/ir/node.h"

namespace graphfold {

using NodeList = std::vector<const Node*>;

// A dataflow graph, which may have loops. Readers build it with Add and Connect;
// after that, only a Rewriter edits it. One thread uses it at a time. Moving it
// leaves its nodes where they are.
class Graph {
 public:
  // What is known of the types of the edges.
  enum class Types {
    kUnchecked,
    kFit,
    // The graph came with an edge that does not fit, which a pass may yet repair.
    kCameUnfit,
    // An edit that the user dictated left one.
    kMadeUnfit,
  };

  explicit Graph(const Resources& resources = {});
  // For another graph of the same module.
  Graph EmptySibling() const;

  // Copies, so a pass may edit as it goes through one; it must then skip erased nodes.
  //
  // The nodes in file order.
  NodeList Nodes() const;
  // Each node after its inputs and control inputs, but for the back edges of
  // loops, and otherwise in file order.
  NodeList ProducersFirst() const { return Sorted().nodes; }
  NodeList ConsumersFirst() const;
  // A node on a cycle that is no loop, or null.
  const Node* FindCycle() const { return Sorted().cycle; }

  // Null if there is none.
  const Node* Find(absl::string_view name) const;
  size_t size() const { return size_; }
  // Above every id.
  size_t id_limit() const { return id_limit_; }
  // What the Const nodes store.
  size_t weight_bytes() const { return weight_bytes_; }
  // The nodes that have this op, without a scan.
  size_t Count(Op op) const {
    const size_t index = shared_->index_of[static_cast<size_t>(op)];
    return index < op_counts_.size() ? op_counts_[index] : 0;
  }
  bool Has(Op op) const { return Count(op) > 0; }
  // Each op that a node has.
  std::vector<Op> Ops() const;
  bool HasControlEdges() const { return control_edges_ > 0; }

  // The op of that name. The result lives as long as the graph or a sibling.
  const OpDef& OpNamed(absl::string_view name) const;

  void MarkFed(const Node& node) { Edit(node).fed_ = true; }
  void MarkOverwritten(const Node& node);
  void ClearOverwritten();
  void MarkRequested(Value value) {
    Edit(*value.node).requested_ports_ |= Node::PortBit(value.port);
  }

  // For readers. The strings must be kept by the graph. Null if the name is taken.
  const Node* Add(absl::string_view name, const OpDef& def, absl::string_view device, Attrs&& attrs,
                  absl::string_view other_fields = {});
  void Connect(const Node& reader, Value input);
  // Does nothing if the edge exists.
  void ConnectControl(const Node& waiter, const Node& source);
  void Reserve(size_t nodes);
  // Makes views of `bytes`, or the copy of `text`, live as long as the graph.
  void Keep(const SharedBytes& bytes) { kept_bytes_.push_back(bytes); }
  absl::string_view Keep(absl::string_view text);

  GrowthMeter& meter() const { return shared_->meter; }

  // The version of TensorFlow's format that the graph was written in.
  int producer_version = 0;
  // The verifier keeps this up to date.
  mutable Types types = Types::kUnchecked;

 private:
  friend class Rewriter;

  // What the graphs of one module have in common.
  struct Shared {
    GrowthMeter meter;
    absl::flat_hash_map<absl::string_view, std::unique_ptr<const OpDef>> defs;
    // The ops that have occurred, and the place of each among them. The first stands for the rest.
    std::vector<Op> ops = {Op::kNotInTable};
    std::vector<uint16_t> index_of =
        std::vector<uint16_t>(static_cast<size_t>(Op::kNotInTable) + 1);
  };

  struct Order {
    NodeList nodes;
    const Node* cycle = nullptr;
  };

  // A table of bare pointers is a third the size of one with keys, and so stays in the cache.
  static absl::string_view KeyOf(absl::string_view name) { return name; }
  static absl::string_view KeyOf(const Node* node) { return node->name(); }
  struct NameHash {
    using is_transparent = void;
    size_t operator()(const auto& key) const { return absl::HashOf(KeyOf(key)); }
  };
  struct SameName {
    using is_transparent = void;
    bool operator()(const auto& a, const auto& b) const { return KeyOf(a) == KeyOf(b); }
  };

  // Nodes are only ever const to keep passes from editing them.
  static Node& Edit(const Node& node) { return const_cast<Node&>(node); }
  explicit Graph(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}
  const Order& Sorted() const;
  size_t& CountOf(Op op);
  // False if a node that is not erased has its name.
  bool Register(const Node& node);
  void Define(Node& node, const OpDef& def, Attrs&& attrs);
  void Undefine(Node& node);
  void SetInput(Node& reader, int slot, Value input);
  void ReleaseInput(const Node& reader, int slot);
  // -1 if there is no such edge.
  static int ControlSlot(const Node& waiter, const Node& source);
  void DisconnectControl(Node& waiter, int slot);

  std::shared_ptr<Shared> shared_;
  std::vector<std::vector<Node, PageAllocator<Node>>> blocks_;
  size_t id_limit_ = 0;
  size_t size_ = 0;
  size_t control_edges_ = 0;
  // These three may hold erased nodes.
  NodeList file_order_;
  NodeList overwritten_;
  absl::flat_hash_set<const Node*, NameHash, SameName> by_name_;
  size_t weight_bytes_ = 0;
  // In the order of Shared::ops.
  std::vector<size_t> op_counts_;
  std::vector<SharedBytes> kept_bytes_;
  std::deque<std::string> kept_text_;
  mutable std::optional<Order> sorted_;
};

// Marks, by id, `roots` and every node that they read or wait for.
std::vector<bool> Ancestry(const Graph& graph, NodeList roots);

// An input of a Merge that comes from the loop's last turn.
inline bool IsBackEdge(Value input) { return IsNextIteration(input.node->op()); }
// The Merge through which a variable enters each turn of a loop.
inline bool IsLoopHeader(const Node& node) {
  return IsMerge(node.op()) && std::ranges::any_of(node.inputs(), IsBackEdge);
}

// The nodes that are fed or requested, in file order.
NodeList PinnedNodes(const Graph& graph);

// A copy of the far ends of `links`, to go through while editing them.
NodeList NodesOf(absl::Span<const Link> links);

}  // namespace graphfold
