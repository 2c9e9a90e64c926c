#include "passes/ir/graph.h"

#include <algorithm>
#include <utility>

namespace graphfold {
namespace {

// A graph's blocks grow with it, until they fill huge pages.
constexpr size_t kSmallestBlock = 16;
constexpr size_t kLargestBlock = 2 * kHugePage / sizeof(Node);
// Both ends of an edge, in lists that may be half empty.
constexpr size_t kBytesPerEdge = 4 * sizeof(Link);

// The `index`-th node that `node` reads or waits for; null for a loop's back edge.
const Node* Predecessor(const Node& node, size_t index) {
  if (index >= node.inputs().size()) return node.controls()[index - node.inputs().size()].node;
  const Node* producer = node.inputs()[index].node;
  return IsMerge(node.op()) && IsNextIteration(producer->op()) ? nullptr : producer;
}

}  // namespace

Graph::Graph(const Resources& resources)
    : shared_(std::make_shared<Shared>(Shared{GrowthMeter(resources)})) {}

Graph Graph::EmptySibling() const {
  Graph sibling(shared_);
  sibling.producer_version = producer_version;
  return sibling;
}

size_t& Graph::CountOf(Op op) {
  uint16_t& index = shared_->index_of[static_cast<size_t>(op)];
  if (index == 0) {
    index = static_cast<uint16_t>(shared_->ops.size());
    shared_->ops.push_back(op);
  }
  if (index >= op_counts_.size()) op_counts_.resize(index + 1);
  return op_counts_[index];
}

std::vector<Op> Graph::Ops() const {
  std::vector<Op> ops;
  for (size_t index = 0; index < op_counts_.size(); ++index) {
    if (op_counts_[index] > 0) ops.push_back(shared_->ops[index]);
  }
  return ops;
}

NodeList Graph::Nodes() const {
  if (file_order_.size() == size()) return file_order_;
  NodeList nodes;
  nodes.reserve(size());
  std::ranges::remove_copy_if(file_order_, std::back_inserter(nodes), &Node::erased);
  return nodes;
}

NodeList Graph::ConsumersFirst() const { return {Sorted().nodes.rbegin(), Sorted().nodes.rend()}; }

const Graph::Order& Graph::Sorted() const {
  if (sorted_) return *sorted_;
  Order& order = sorted_.emplace(Order());
  order.nodes.reserve(size());
  enum class State : uint8_t { kNew, kOpen, kDone };
  std::vector<State> states(id_limit_, State::kNew);
  std::vector<std::pair<const Node*, size_t>> path;
  const auto visit = [&](const Node* node) {
    if (states[node->id()] == State::kOpen && order.cycle == nullptr) order.cycle = node;
    if (states[node->id()] != State::kNew) return;
    states[node->id()] = State::kOpen;
    path.emplace_back(node, 0);
  };
  for (const Node* root : file_order_) {
    if (!root->erased()) visit(root);
    while (!path.empty()) {
      const auto [node, index] = path.back();
      if (index < node->inputs().size() + node->controls().size()) {
        ++path.back().second;
        if (const Node* predecessor = Predecessor(*node, index)) visit(predecessor);
      } else {
        states[node->id()] = State::kDone;
        order.nodes.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

const Node* Graph::Find(absl::string_view name) const {
  const auto entry = by_name_.find(name);
  return entry == by_name_.end() || (*entry)->erased() ? nullptr : *entry;
}

const OpDef& Graph::OpNamed(absl::string_view name) const {
  if (const auto entry = shared_->defs.find(name); entry != shared_->defs.end())
    return *entry->second;
  auto def = std::make_unique<const OpDef>(OpDef::Named(name));
  const absl::string_view key = def->name;
  return *shared_->defs.emplace(key, std::move(def)).first->second;
}

void Graph::MarkOverwritten(const Node& node) {
  if (!node.overwritten()) overwritten_.push_back(&node);
  Edit(node).overwritten_ = true;
}

void Graph::ClearOverwritten() {
  for (const Node* node : overwritten_) Edit(*node).overwritten_ = false;
  overwritten_.clear();
}

bool Graph::Register(const Node& node) {
  const auto [holder, is_new] = by_name_.insert(&node);
  if (is_new || !(*holder)->erased()) return is_new;
  by_name_.erase(holder);
  return by_name_.insert(&node).second;
}

const Node* Graph::Add(absl::string_view name, const OpDef& def, absl::string_view device,
                       Attrs&& attrs, absl::string_view other_fields) {
  if (blocks_.empty() || blocks_.back().size() == blocks_.back().capacity()) {
    blocks_.emplace_back().reserve(std::clamp(id_limit_, kSmallestBlock, kLargestBlock));
  }
  Node& node = blocks_.back().emplace_back();
  node.name_ = name;
  if (!Register(node)) {
    blocks_.back().pop_back();
    return nullptr;
  }
  node.id_ = static_cast<int>(id_limit_++);
  if (!device.empty()) node.EditExtras().device = device;
  if (!other_fields.empty()) node.EditExtras().other_fields = other_fields;
  Define(node, def, std::move(attrs));
  file_order_.push_back(&node);
  ++size_;
  sorted_.reset();
  return &node;
}

void Graph::Define(Node& node, const OpDef& def, Attrs&& attrs) {
  node.def_ = &def;
  node.op_ = def.op;
  node.attrs_ = std::move(attrs);
  node.RememberOutputType();
  ++node.revision_;
  ++CountOf(def.op);
  const AttrValue* value = def.op == Op::kConst ? FindAttr(node.attrs_, "value") : nullptr;
  node.value_ = value == nullptr ? nullptr : value->AsTensor();
  if (node.value_ != nullptr) weight_bytes_ += node.value_->stored_bytes();
}

void Graph::Undefine(Node& node) {
  --CountOf(node.op_);
  if (node.value_ != nullptr) weight_bytes_ -= node.value_->stored_bytes();
  node.value_ = nullptr;
}

void Graph::Connect(const Node& reader, Value input) {
  meter().Charge(kBytesPerEdge);
  Edit(reader).inputs_.emplace_back();
  SetInput(Edit(reader), reader.input_count() - 1, input);
}

void Graph::SetInput(Node& reader, int slot, Value input) {
  auto& uses = Edit(*input.node).uses_;
  reader.inputs_[slot] = {input, static_cast<int>(uses.size())};
  uses.push_back({&reader, slot});
  ++reader.revision_;
  sorted_.reset();
}

void Graph::ReleaseInput(const Node& reader, int slot) {
  const Input& input = reader.inputs_[slot];
  auto& uses = Edit(*input.node).uses_;
  const Link moved = uses.back();
  uses[input.use_index] = moved;
  Edit(*moved.node).inputs_[moved.slot].use_index = input.use_index;
  uses.pop_back();
  sorted_.reset();
}

int Graph::ControlSlot(const Node& waiter, const Node& source) {
  const absl::Span<const Link> controls = waiter.controls();
  const absl::Span<const Link> users = source.control_users();
  if (controls.size() <= users.size()) {
    const Link* link = std::ranges::find(controls, &source, &Link::node);
    return link == controls.end() ? -1 : static_cast<int>(link - controls.begin());
  }
  const Link* link = std::ranges::find(users, &waiter, &Link::node);
  return link == users.end() ? -1 : link->slot;
}

void Graph::ConnectControl(const Node& waiter, const Node& source) {
  if (ControlSlot(waiter, source) >= 0) return;
  meter().Charge(kBytesPerEdge);
  std::vector<Link>& controls = Edit(waiter).EditExtras().controls;
  std::vector<Link>& users = Edit(source).EditExtras().control_users;
  const int slot = static_cast<int>(controls.size());
  controls.push_back({&source, static_cast<int>(users.size())});
  users.push_back({&waiter, slot});
  ++Edit(waiter).revision_;
  ++control_edges_;
  sorted_.reset();
}

void Graph::DisconnectControl(Node& waiter, int slot) {
  using Extras = Node::Extras;
  // Each list's last link fills the gap, and its far end learns the new place.
  const auto remove = [](std::vector<Link>& links, int index, std::vector<Link> Extras::*far_side) {
    const Link moved = links.back();
    links[index] = moved;
    links.pop_back();
    if (index < std::ssize(links))
      (Edit(*moved.node).EditExtras().*far_side)[moved.slot].slot = index;
  };
  const Link edge = waiter.controls()[slot];
  remove(Edit(*edge.node).EditExtras().control_users, edge.slot, &Extras::controls);
  remove(waiter.EditExtras().controls, slot, &Extras::control_users);
  ++waiter.revision_;
  --control_edges_;
  sorted_.reset();
}

void Graph::Reserve(size_t nodes) {
  by_name_.reserve(nodes);
  file_order_.reserve(nodes);
}

absl::string_view Graph::Keep(absl::string_view text) {
  if (text.empty()) return {};
  meter().Charge(text.size());
  return kept_text_.emplace_back(text);
}

std::vector<bool> Ancestry(const Graph& graph, NodeList roots) {
  std::vector<bool> marked(graph.id_limit());
  for (const Node* root : roots) marked[root->id()] = true;
  const auto reach = [&](const Node* node) {
    if (marked[node->id()]) return;
    marked[node->id()] = true;
    roots.push_back(node);
  };
  while (!roots.empty()) {
    const Node& node = *roots.back();
    roots.pop_back();
    for (const Input& input : node.inputs()) reach(input.node);
    for (const Link& control : node.controls()) reach(control.node);
  }
  return marked;
}

NodeList PinnedNodes(const Graph& graph) {
  NodeList nodes = graph.Nodes();
  std::erase_if(nodes, [](const Node* node) { return !node->fed() && !node->requested(); });
  return nodes;
}

NodeList NodesOf(absl::Span<const Link> links) {
  NodeList nodes;
  nodes.reserve(links.size());
  for (const Link& link : links) nodes.push_back(link.node);
  return nodes;
}

}  // namespace graphfold
