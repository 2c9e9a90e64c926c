#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "passes/analysis/node_cache.h"
#include "passes/ir/graph.h"
#include "passes/rewrite/journal.h"

namespace graphfold {

// What a node computes.
struct Operation {
  Op op;
  std::vector<Value> inputs;
  Attrs attrs;
};

// An op whose one attribute is its type, "T": Mul, Add, Identity.
Operation Typed(Op op, DType dtype, std::vector<Value> inputs);
// If the value has a root in its lineage, the node says so in the attribute kRootMark.
Operation Constant(StoredTensor value);

// Collects the nodes that are added or edited.
class EditedNodes final : public EditListener {
 public:
  void WillEdit(const Node& node) override;
  // Those that are still there, each once and in the order of their first edits. Starts anew.
  NodeList Take();

 private:
  NodeList nodes_;
  std::vector<bool> is_listed_;
};

// The one way to edit a graph. It keeps use lists right and journals each edit.
// No edit can fail: decide on the const graph first. Strings are copied. One
// Rewriter serves one pass.
class Rewriter {
 public:
  Rewriter(Graph& graph, bool keep_diffs) : graph_(graph), journal_(keep_diffs, graph.meter()) {}

  const Graph& graph() const { return graph_; }

  // `listener` must outlive the edits, or be removed.
  void AddListener(EditListener& listener) { listeners_.push_back(&listener); }
  void RemoveListener(EditListener& listener) { std::erase(listeners_, &listener); }

  // Starts a rewrite, which takes in the edits up to the next one. It counts only
  // if it edits something. `rule` is a literal.
  void Begin(absl::string_view rule, const Node& subject) { journal_.Begin(rule, subject.name()); }
  void Begin(absl::string_view rule, absl::string_view subject = {});

  // If `name` is taken, the node gets it with a numeric suffix.
  const Node& Add(absl::string_view name, Operation operation, absl::string_view device = {});
  // The same for any op, known or not, with the inputs still to be appended.
  const Node& Add(absl::string_view name, const OpDef& def, Attrs attrs, absl::string_view device);
  // Makes `node` compute something else. It keeps its name, device, colocation,
  // readers and control edges.
  void Redefine(const Node& node, Operation operation);

  void SetInput(const Node& node, int slot, Value input);
  void AppendInput(const Node& node, Value input);
  // Points the readers of `from` at `to`, other than `to` itself. Requests and
  // control edges stay with `from`.
  void ReplaceAllUsesWith(Value from, Value to);

  // Does nothing if `waiter` already waits for `source`.
  void AddControl(const Node& waiter, const Node& source);
  void AddControls(const Node& waiter, absl::Span<const Node* const> sources);
  void RemoveControl(const Node& waiter, const Node& source);
  void ClearControls(const Node& waiter);

  void SetAttr(const Node& node, absl::string_view name, AttrValue value);
  void RemoveAttr(const Node& node, absl::string_view name);
  void SetDevice(const Node& node, absl::string_view device);
  // Changes the op alone, to one that need not be known.
  void SetOp(const Node& node, absl::string_view op_name);
  // A taken name gets a numeric suffix. The node stays fed or requested.
  void Rename(const Node& node, absl::string_view name);

  // `heir` takes the name, the requests, the readers of output 0 and the control
  // users of `node`, which is erased. No other output of `node` may be in use,
  // and `heir` must not be pinned or depend on `node`.
  void ReplaceNode(const Node& node, const Node& heir);
  // `heir`, a new node, takes the name, the requests, the readers of output 0 and
  // the control users of `node`, which stays as `new_name` and which it may read.
  // No other output of `node` may be requested.
  void InsertAfterAndTakeName(const Node& node, const Node& heir, absl::string_view new_name);

  // Erases `nodes`, and every control edge to or from them. Only they may read
  // one another.
  void Erase(absl::Span<const Node* const> nodes);
  void Erase(const Node& node) { Erase({&node}); }
  // Erases what the edits so far have left without a purpose: nodes that lost
  // their last reader and have no side effect, and then their inputs in turn.
  void EraseOrphans();

  // Counts an edit of the module that touches no node.
  void CountModuleEdit() { journal_.EditingGraph(); }
  // Makes the file order that of Graph::ProducersFirst().
  void SortNodes();

  // Ends the pass: repairs `_class` for nodes that were renamed or erased, and
  // places new nodes before their readers. The runner calls this.
  Journal& Finish();
  const Journal& journal() const { return journal_; }

 private:
  Node& Edit(const Node& node, absl::string_view attribute = {});
  Node& EditUnjournaled(const Node& node);
  absl::string_view FreeName(absl::string_view name);
  absl::string_view KeptAttrName(absl::string_view name);
  void SetName(const Node& node, absl::string_view kept_name);
  void KeepNames(Attrs& attrs);
  void Define(const Node& node, const OpDef& def, Attrs&& attrs);
  void ClearInputs(const Node& node);
  void HandOver(const Node& node, const Node& heir);
  void RepairColocation();

  Graph& graph_;
  Journal journal_;
  std::vector<EditListener*> listeners_;
  NodeList orphans_;
  bool added_nodes_ = false;
  bool retired_names_ = false;
  // Names as they were when the pass began, of nodes that it renamed.
  std::vector<std::pair<absl::string_view, const Node*>> renamed_;
  absl::flat_hash_map<std::string, int> last_suffix_;
  absl::flat_hash_set<absl::string_view> attr_names_;
};

}  // namespace graphfold
