#include "passes/rewrite/rewriter.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace graphfold {
namespace {

constexpr absl::string_view kColocation = "_class";
constexpr absl::string_view kColocationPrefix = "loc:@";

bool IsOrphan(const Node& node) {
  return !node.erased() && !node.pinned() && node.uses().empty() && !node.has_side_effects() &&
         (node.control_users().empty() || IsFreeConstant(node));
}

// A copy, since moving a use reorders the list.
std::vector<Link> UsesOf(Value value, const Node* except) {
  std::vector<Link> uses;
  for (const Link& use : value.node->uses()) {
    if (use.node != except && use.node->input(use.slot).port == value.port) uses.push_back(use);
  }
  return uses;
}

}  // namespace

Operation Typed(Op op, DType dtype, std::vector<Value> inputs) {
  return {op, std::move(inputs), {{"T", AttrValue::Type(dtype)}}};
}

Operation Constant(StoredTensor value) {
  const DType dtype = value.dtype();
  const bool has_root = value.lineage().has_root;
  Operation constant = {
      Op::kConst,
      {},
      {{"dtype", AttrValue::Type(dtype)}, {"value", AttrValue::OfTensor(std::move(value))}}};
  if (has_root) constant.attrs.push_back({kRootMark, AttrValue::Bool(true)});
  return constant;
}

void EditedNodes::WillEdit(const Node& node) {
  const size_t id = node.id();
  if (id >= is_listed_.size()) is_listed_.resize(2 * id + 1);
  if (!is_listed_[id]) nodes_.push_back(&node);
  is_listed_[id] = true;
}

NodeList EditedNodes::Take() {
  for (const Node* node : nodes_) is_listed_[node->id()] = false;
  std::erase_if(nodes_, [](const Node* node) { return node->erased(); });
  return std::exchange(nodes_, {});
}

void Rewriter::Begin(absl::string_view rule, absl::string_view subject) {
  journal_.Begin(rule, graph_.Keep(subject));
}

Node& Rewriter::Edit(const Node& node, absl::string_view attribute) {
  journal_.Editing(node, attribute);
  return EditUnjournaled(node);
}

Node& Rewriter::EditUnjournaled(const Node& node) {
  for (EditListener* listener : listeners_) listener->WillEdit(node);
  return Graph::Edit(node);
}

absl::string_view Rewriter::FreeName(absl::string_view name) {
  std::string base(name);
  // A scope may end in a slash already.
  while (absl::StrContains(base, "//")) absl::StrReplaceAll({{"//", "/"}}, &base);
  std::string free = base;
  if (graph_.Find(free) != nullptr) graph_.meter().Charge(base.size());
  while (graph_.Find(free) != nullptr) free = absl::StrCat(base, "_", ++last_suffix_[base]);
  return graph_.Keep(free);
}

absl::string_view Rewriter::KeptAttrName(absl::string_view name) {
  const auto kept = attr_names_.find(name);
  return kept != attr_names_.end() ? *kept : *attr_names_.insert(graph_.Keep(name)).first;
}

void Rewriter::KeepNames(Attrs& attrs) {
  for (Attr& attr : attrs) attr.name = KeptAttrName(attr.name);
}

const Node& Rewriter::Add(absl::string_view name, const OpDef& def, Attrs attrs,
                          absl::string_view device) {
  KeepNames(attrs);
  const Node& node = *graph_.Add(FreeName(name), def, graph_.Keep(device), std::move(attrs));
  journal_.Added(node);
  EditUnjournaled(node);
  added_nodes_ = true;
  return node;
}

const Node& Rewriter::Add(absl::string_view name, Operation operation, absl::string_view device) {
  const Node& node =
      Add(name, graph_.OpNamed(NameOf(operation.op)), std::move(operation.attrs), device);
  for (const Value input : operation.inputs) graph_.Connect(node, input);
  return node;
}

void Rewriter::Define(const Node& node, const OpDef& def, Attrs&& attrs) {
  graph_.Undefine(Graph::Edit(node));
  graph_.Define(Graph::Edit(node), def, std::move(attrs));
  graph_.sorted_.reset();  // Which edges are back edges depends on ops.
}

void Rewriter::Redefine(const Node& node, Operation operation) {
  const bool new_weights = node.op() == Op::kConst && operation.op == Op::kConst;
  Node& edited = Edit(node, new_weights ? "value" : "");
  // They hold the full types of the old outputs.
  const bool is_alike =
      node.op() == operation.op && node.inputs().size() == operation.inputs.size();
  if (!is_alike && !node.other_fields().empty()) edited.EditExtras().other_fields = {};
  const AttrValue* colocation = FindAttr(node.attrs(), kColocation);
  if (colocation != nullptr && FindAttr(operation.attrs, kColocation) == nullptr) {
    operation.attrs.push_back({kColocation, *colocation});
  }
  KeepNames(operation.attrs);
  Define(node, graph_.OpNamed(NameOf(operation.op)), std::move(operation.attrs));
  ClearInputs(node);
  for (const Value input : operation.inputs) graph_.Connect(node, input);
}

void Rewriter::ClearInputs(const Node& node) {
  for (int slot = 0; slot < node.input_count(); ++slot) {
    orphans_.push_back(node.input(slot).node);
    graph_.ReleaseInput(node, slot);
  }
  Graph::Edit(node).inputs_.clear();
}

void Rewriter::SetInput(const Node& node, int slot, Value input) {
  if (node.input(slot) == input) return;
  Node& edited = Edit(node);
  orphans_.push_back(node.input(slot).node);
  graph_.ReleaseInput(node, slot);
  graph_.SetInput(edited, slot, input);
}

void Rewriter::AppendInput(const Node& node, Value input) { graph_.Connect(Edit(node), input); }

void Rewriter::ReplaceAllUsesWith(Value from, Value to) {
  for (const Link& use : UsesOf(from, to.node)) SetInput(*use.node, use.slot, to);
}

void Rewriter::AddControl(const Node& waiter, const Node& source) {
  if (Graph::ControlSlot(waiter, source) < 0) graph_.ConnectControl(Edit(waiter), source);
}

void Rewriter::AddControls(const Node& waiter, absl::Span<const Node* const> sources) {
  for (const Node* source : sources) AddControl(waiter, *source);
}

void Rewriter::RemoveControl(const Node& waiter, const Node& source) {
  const int slot = Graph::ControlSlot(waiter, source);
  if (slot < 0) return;
  graph_.DisconnectControl(Edit(waiter), slot);
  orphans_.push_back(&source);
}

void Rewriter::ClearControls(const Node& waiter) {
  while (!waiter.controls().empty()) {
    orphans_.push_back(waiter.controls().back().node);
    graph_.DisconnectControl(Edit(waiter), static_cast<int>(waiter.controls().size()) - 1);
  }
}

void Rewriter::SetAttr(const Node& node, absl::string_view name, AttrValue value) {
  name = KeptAttrName(name);
  Attrs attrs = Edit(node, name).attrs_;
  if (const auto old = std::ranges::find(attrs, name, &Attr::name); old != attrs.end()) {
    old->value = std::move(value);
  } else {
    attrs.push_back({name, std::move(value)});
  }
  Define(node, node.def(), std::move(attrs));
}

void Rewriter::RemoveAttr(const Node& node, absl::string_view name) {
  if (FindAttr(node.attrs(), name) == nullptr) return;
  Attrs attrs = Edit(node, KeptAttrName(name)).attrs_;
  EraseAttr(attrs, name);
  Define(node, node.def(), std::move(attrs));
}

void Rewriter::SetDevice(const Node& node, absl::string_view device) {
  if (node.device() != device) Edit(node, "device").EditExtras().device = graph_.Keep(device);
}

void Rewriter::SetOp(const Node& node, absl::string_view op_name) {
  if (node.op_name() != op_name) Define(node, graph_.OpNamed(op_name), Attrs(Edit(node).attrs_));
}

void Rewriter::SetName(const Node& node, absl::string_view kept_name) {
  renamed_.emplace_back(node.name(), &node);
  graph_.by_name_.erase(node.name());
  Edit(node).name_ = kept_name;
  graph_.Register(node);
  retired_names_ = true;
}

void Rewriter::Rename(const Node& node, absl::string_view name) {
  if (node.name() != name) SetName(node, FreeName(name));
}

// The readers are not journaled: in the file, their inputs read as before.
void Rewriter::HandOver(const Node& node, const Node& heir) {
  Edit(heir).requested_ports_ |= std::exchange(Edit(node).requested_ports_, 0);
  for (const Link& use : UsesOf(node.output(), &heir)) {
    graph_.ReleaseInput(*use.node, use.slot);
    graph_.SetInput(EditUnjournaled(*use.node), use.slot, heir.output());
  }
  for (const Node* waiter : NodesOf(node.control_users())) {
    if (waiter == &heir) continue;
    graph_.ConnectControl(*waiter, heir);
    graph_.DisconnectControl(EditUnjournaled(*waiter), Graph::ControlSlot(*waiter, node));
  }
}

void Rewriter::ReplaceNode(const Node& node, const Node& heir) {
  HandOver(node, heir);
  Erase(node);
  SetName(heir, node.name());
}

void Rewriter::InsertAfterAndTakeName(const Node& node, const Node& heir,
                                      absl::string_view new_name) {
  const absl::string_view name = node.name();
  HandOver(node, heir);
  SetName(node, FreeName(new_name));
  SetName(heir, name);
}

void Rewriter::Erase(absl::Span<const Node* const> nodes) {
  for (const Node* node : nodes) Edit(*node);
  for (const Node* node : nodes) {
    ClearInputs(*node);
    ClearControls(*node);
    while (!node->control_users().empty()) {
      const Link waiter = node->control_users().back();
      graph_.DisconnectControl(Edit(*waiter.node), waiter.slot);
    }
    Node& erased = Graph::Edit(*node);
    graph_.Undefine(erased);
    erased.attrs_.clear();
    erased.erased_ = true;
    --graph_.size_;
    graph_.sorted_.reset();
    retired_names_ = true;
  }
}

void Rewriter::EraseOrphans() {
  while (!orphans_.empty()) {
    const Node& node = *orphans_.back();
    orphans_.pop_back();
    if (IsOrphan(node)) Erase(node);
  }
}

void Rewriter::SortNodes() {
  if (graph_.Sorted().nodes == graph_.Nodes()) return;
  journal_.EditingGraph();
  graph_.file_order_ = graph_.Sorted().nodes;
}

void Rewriter::RepairColocation() {
  NodeList colocated = graph_.Nodes();
  std::erase_if(colocated,
                [](const Node* node) { return FindAttr(node->attrs(), kColocation) == nullptr; });
  if (colocated.empty()) return;
  const absl::flat_hash_map<absl::string_view, const Node*> renamed(renamed_.begin(),
                                                                    renamed_.end());
  Begin("repair_colocation");
  for (const Node* node : colocated) {
    const absl::Span<const std::string> old_groups = node->attr(kColocation)->AsStrings();
    std::vector<std::string> groups;
    for (absl::string_view group : old_groups) {
      if (!absl::ConsumePrefix(&group, kColocationPrefix)) {
        groups.emplace_back(group);
        continue;
      }
      const auto entry = renamed.find(group);
      const Node* anchor =
          entry != renamed.end() && !entry->second->erased() ? entry->second : graph_.Find(group);
      if (anchor != nullptr) groups.push_back(absl::StrCat(kColocationPrefix, anchor->name()));
    }
    if (std::ranges::equal(groups, old_groups)) continue;
    if (groups.empty()) {
      RemoveAttr(*node, kColocation);
    } else {
      SetAttr(*node, kColocation, AttrValue::Strings(groups));
    }
  }
}

Journal& Rewriter::Finish() {
  if (retired_names_) RepairColocation();
  journal_.Close();
  if (added_nodes_) {
    graph_.file_order_ = graph_.Sorted().nodes;
  } else if (retired_names_) {
    std::erase_if(graph_.file_order_, [](const Node* node) { return node->erased(); });
  }
  return journal_;
}

}  // namespace graphfold
