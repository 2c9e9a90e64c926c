#include "passes/rewrite/identities.h"

#include <algorithm>

#include "passes/ops/op_record.h"

namespace graphfold {
namespace {

// Past this, handing on control edges would clutter more than the Identity does.
constexpr size_t kMostNewControls = 64;

// What `identity` waits for besides its input.
NodeList ExtraControls(const Node& identity) {
  NodeList sources = NodesOf(identity.controls());
  std::erase_if(sources, [&](const Node* source) {
    return source == identity.input(0).node || IsFreeConstant(*source);
  });
  return sources;
}

// Waiting for a Switch does not pick a branch, as waiting for an Identity on one
// of its outputs does; nor is a fed node's being run the same as its being read.
bool CanBeWaitedFor(const Node& producer) {
  return !IsSwitch(producer.op()) && producer.op() != Op::kNotInTable && !producer.opaque();
}

// A Merge runs whether or not its control inputs are dead, a fed node does not run, and the result
// of a function is no node in the file.
bool CanWait(const Node& node) {
  return !IsMerge(node.op()) && !node.opaque() && node.op() != Op::k_Retval;
}

bool CrossesDevices(const Node& identity) {
  const Node& producer = *identity.input(0).node;
  return !identity.device().empty() && identity.device() != producer.device() &&
         producer.op() != Op::kConst;
}

}  // namespace

bool BypassIdentity(const Node& identity, Rewriter& rewriter) {
  const Value source = identity.input(0);
  const Node& producer = *source.node;
  // Reading a variable's reference is what an Identity on it is for.
  if (identity.pinned() || producer.output_is_ref(source.port) || CrossesDevices(identity))
    return false;
  // TensorFlow takes an Enter or NextIteration that feeds a Merge for a loop's.
  if ((IsEnter(producer.op()) || IsNextIteration(producer.op())) &&
      std::ranges::any_of(identity.uses(),
                          [](const Link& use) { return IsMerge(use.node->op()); })) {
    return false;
  }
  const NodeList waiters = NodesOf(identity.control_users());
  if (!waiters.empty() && !CanBeWaitedFor(producer)) return false;
  const NodeList controls = ExtraControls(identity);
  if (!controls.empty()) {
    const NodeList readers = NodesOf(identity.uses());
    const size_t followers = readers.size() + waiters.size();
    // Along a chain of Identity nodes, each would hand on all that those before it waited for.
    const bool may_pile_up =
        followers > 1 || std::ranges::count(readers, Op::kIdentity, &Node::op) > 0;
    if ((may_pile_up && controls.size() * followers > kMostNewControls) ||
        !std::ranges::all_of(readers, [](const Node* reader) { return CanWait(*reader); })) {
      return false;
    }
    for (const Node* reader : readers) rewriter.AddControls(*reader, controls);
  }
  for (const Node* waiter : waiters) {
    if (!IsFreeConstant(producer)) rewriter.AddControl(*waiter, producer);
    rewriter.AddControls(*waiter, controls);
  }
  rewriter.ReplaceAllUsesWith(identity.output(), source);
  rewriter.Erase(identity);
  return true;
}

bool MergeIdentityIntoInput(const Node& identity, Rewriter& rewriter) {
  const Node& producer = *identity.input(0).node;
  if (identity.opaque() || producer.pinned() || producer.uses().size() != 1 ||
      producer.output_count() != 1 || producer.has_side_effects() ||
      HasTrait(producer, kControlFlow) || CrossesDevices(identity)) {
    return false;
  }
  const NodeList controls = ExtraControls(identity);
  // What waits for the producer may be what the Identity waits for.
  if (!controls.empty() && !std::ranges::all_of(producer.control_users(), [&](const Link& waiter) {
        return waiter.node == &identity;
      })) {
    return false;
  }
  rewriter.AddControls(producer, controls);
  rewriter.ReplaceNode(identity, producer);
  return true;
}

void Forward(const Node& node, Value value, DType dtype, Rewriter& rewriter) {
  rewriter.Redefine(node, Typed(Op::kIdentity, dtype, {value}));
  BypassIdentity(node, rewriter);
}

}  // namespace graphfold
