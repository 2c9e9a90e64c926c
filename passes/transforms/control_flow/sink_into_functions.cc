// An argument that is a Const, and that a loop hands on unchanged, becomes a Const of the function:
//
//   While(i, x, w) body=f    f(i, x, w) = (i + 1, Conv2D(x, w), w)
//   While(i, x) body=g       g(i, x) = (i + 1, Conv2D(x, Const))
//
// The function is copied for that, and the original goes if nothing else calls it. Calls that
// give the same constants share one copy, so nested branches cost their size and not their paths.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/strings/str_cat.h"
#include "passes/transforms/control_flow/call_edits.h"
#include "passes/transforms/control_flow/sinking.h"

namespace graphfold {
namespace {

constexpr absl::string_view kSuffix = "_specialized_";
// Calls beyond those that these serve keep their arguments.
constexpr int kMostCopies = 64;
// Converters take the first two variables of a While for its counter and its limit.
constexpr int kReservedLoopVariables = 2;
// Exporters write a small constant anew for each use, so those are compared by content.
constexpr size_t kLongestComparedConstant = 128;

bool IsLiteral(const Node& node) { return node.op() == Op::kConst && !node.opaque(); }

// Equal for Consts that are sure to be equal. A copy of a Const shares its tensor.
std::string KeyOf(const Node& constant) {
  const AttrValue& value = *constant.attr("value");
  if (value.WireSize() <= kLongestComparedConstant)
    return absl::StrCat(value.WireSize(), ":", value.Wire());
  return absl::StrCat("@", reinterpret_cast<uintptr_t>(constant.value()), ",");
}

// Whether the function does more with an argument than hand it on to the next turn.
bool Reads(const CallSite& site, size_t callee, int index) {
  const Body& body = **site.callees[callee]->body;
  const Node& argument = *body.arguments[index];
  const bool is_returned =
      site.IsLoopBody(callee) && body.results[index]->input(0).node == &argument;
  return argument.uses().size() > (is_returned ? 1 : 0) || !argument.control_users().empty();
}

// A negative size or an empty tensor often switches off a branch, in which it would be invalid.
// TensorFlow checks a function's constants as it loads it, though it may never run.
bool MayBeSentinel(const Node& constant, Constants& constants) {
  const std::optional<Ints> numbers = constants.IntsOf(constant.output());
  return ElementCount(constant.value()->shape()) == 0 ||
         (numbers && std::ranges::any_of(*numbers, [](int64_t number) { return number < 0; }));
}

struct Binding {
  const Node* constant = nullptr;
  // Whether the argument goes. Otherwise it stays, unread.
  bool is_dropped = false;
};
using Bindings = absl::btree_map<int, Binding>;

absl::Status BindInBody(const Bindings& bindings, const ArgumentChanges& changes, bool is_loop_body,
                        PassContext& context) {
  Rewriter& rewriter = context.rewriter();
  Body& body = *context.body();
  rewriter.Begin("take_constant_arguments");
  for (const auto& [index, binding] : bindings) {
    const Node& argument = *body.arguments[index];
    Attrs attrs(binding.constant->attrs().begin(), binding.constant->attrs().end());
    EraseAttr(attrs, "_class");
    const Node& constant = rewriter.Add(absl::StrCat(argument.name(), "/constant"),
                                        {Op::kConst, {}, std::move(attrs)});
    rewriter.ReplaceAllUsesWith(argument.output(), constant.output());
    for (const Node* waiter : NodesOf(argument.control_users()))
      rewriter.RemoveControl(*waiter, argument);
    if (is_loop_body) rewriter.SetInput(*body.results[index], 0, argument.output());
    if (constant.uses().empty()) rewriter.Erase(constant);
  }
  ChangeSignature(body, is_loop_body, changes, rewriter);
  rewriter.EraseOrphans();
  return absl::OkStatus();
}

class ArgumentBinder {
 public:
  explicit ArgumentBinder(PassContext& context)
      : context_(context), state_(SinkingState::Of(context)) {}

  // All is decided first, since each edit takes a reader from the constants.
  absl::Status Run() {
    std::vector<CallSite> sites = CallSitesOf(context_.graph(), context_.model().library);
    std::erase_if(sites, [&](const CallSite& site) {
      return site.node->opaque() || !HasBodies(site, context_.model());
    });
    for (const CallSite& site : sites) kinds_[site.node] = KindOf(site);
    std::vector<Bindings> plans;
    for (const CallSite& site : sites) {
      GF_RETURN_IF_ERROR(context_.CheckLimits());
      plans.push_back(Plan(site));
    }
    for (size_t i = 0; i < sites.size(); ++i) {
      GF_RETURN_IF_ERROR(context_.CheckLimits());
      if (!plans[i].empty()) GF_RETURN_IF_ERROR(Apply(sites[i], plans[i]));
    }
    context_.rewriter().EraseOrphans();
    return absl::OkStatus();
  }

 private:
  // Sites of one kind call the same functions with the same constants.
  size_t KindOf(const CallSite& site) {
    std::string key;
    for (const Function* callee : site.callees) absl::StrAppend(&key, callee->name, ",");
    for (int index = 0; index < site.argument_count(); ++index) {
      const Node& source = *site.argument(index).node;
      if (IsLiteral(source)) absl::StrAppend(&key, index, "=", KeyOf(source));
    }
    return kind_numbers_.try_emplace(std::move(key), kind_numbers_.size()).first->second;
  }

  // Whether `constant` serves only calls that will share their copies, and so will go.
  bool IsExclusive(const Node& constant) {
    const auto [entry, is_new] = is_exclusive_.try_emplace(&constant);
    if (!is_new) return entry->second;
    const Link first = constant.uses().front();
    const auto is_alike = [&](const Link& use) {
      return kinds_.contains(use.node) && use.slot == first.slot &&
             kinds_.at(use.node) == kinds_.at(first.node);
    };
    entry->second = !constant.pinned() && std::ranges::all_of(constant.uses(), is_alike);
    return entry->second;
  }

  // The variables of a loop that cannot go: those whose outputs are read, and those that a
  // requested output comes after.
  static std::vector<bool> FixedVariables(const CallSite& site) {
    std::vector<bool> fixed(site.argument_count());
    if (!site.is_loop) return fixed;
    bool is_before_requested = false;
    for (int index = site.argument_count() - 1; index >= 0; --index) {
      is_before_requested |= site.node->requested(index);
      fixed[index] = is_before_requested || index < kReservedLoopVariables;
    }
    for (const Link& use : site.node->uses()) fixed[use.node->input(use.slot).port] = true;
    return fixed;
  }

  Bindings Plan(const CallSite& site) {
    const std::vector<bool> fixed = FixedVariables(site);
    Bindings bindings;
    for (int index = 0; index < site.argument_count(); ++index) {
      const Node& constant = *site.argument(index).node;
      if (!IsLiteral(constant)) continue;
      const auto takes_it = [&](const Function* callee) {
        return (*callee->body)->arguments[index]->output_type() == constant.output_type();
      };
      if (!std::ranges::all_of(site.callees, takes_it)) continue;
      if (site.is_loop && !state_.uses.IsInvariant(site, index)) continue;
      int readers = 0;
      for (size_t i = 0; i < site.callees.size(); ++i) readers += Reads(site, i, index) ? 1 : 0;
      if (readers > 0 && MayBeSentinel(constant, context_.constants())) continue;
      const bool is_small = constant.value()->stored_bytes() <= kSmallConstant;
      const bool is_dropped = !fixed[index] && (IsFloating(constant.output_type()) || !is_small);
      const bool only_moves = is_dropped && readers <= 1 && IsExclusive(constant);
      if (readers == 0 ? is_dropped
                       : is_small || only_moves || state_.uses.ReachFoldableLayer(site, index)) {
        bindings[index] = {&constant, is_dropped};
      }
    }
    return bindings;
  }

  absl::Status Apply(const CallSite& site, const Bindings& bindings) {
    ArgumentChanges changes;
    std::string constants;
    for (const auto& [index, binding] : bindings) {
      if (binding.is_dropped) changes[index] = std::nullopt;
      absl::StrAppend(&constants, index, binding.is_dropped ? "-" : "=", KeyOf(*binding.constant));
    }
    const auto key_of = [&](size_t i) {
      return absl::StrCat(site.IsLoopBody(i), constants, " ", site.callees[i]->name);
    };
    for (size_t i = 0; i < site.callees.size(); ++i) {
      if (state_.copies.contains(key_of(i))) continue;
      if (context_.model().library.NextCopyNumber(*site.callees[i], kSuffix) > kMostCopies)
        return absl::OkStatus();
    }
    std::vector<Function*> callees;
    for (size_t i = 0; i < site.callees.size(); ++i) {
      Function*& copy = state_.copies[key_of(i)];
      const auto bind = [&](PassContext& inner) {
        return BindInBody(bindings, changes, site.IsLoopBody(i), inner);
      };
      if (copy == nullptr) {
        GF_ASSIGN_OR_RETURN(copy, context_.EditCopy(*site.callees[i], kSuffix, bind));
        // No other tensor may take the address of one that is in a key.
        for (const auto& [index, binding] : bindings)
          state_.keyed.push_back(*binding.constant->attr("value"));
      }
      callees.push_back(copy);
    }
    Rewriter& rewriter = context_.rewriter();
    rewriter.Begin("sink_constant_arguments", *site.node);
    for (const auto& [index, binding] : bindings) {
      if (binding.is_dropped) rewriter.AddControls(*site.node, AnchorsOf(*binding.constant));
    }
    Retarget(site, callees, changes, rewriter);
    return absl::OkStatus();
  }

  PassContext& context_;
  SinkingState& state_;
  absl::flat_hash_map<std::string, size_t> kind_numbers_;
  absl::flat_hash_map<const Node*, size_t> kinds_;
  absl::flat_hash_map<const Node*, bool> is_exclusive_;
};

}  // namespace

absl::Status SinkIntoFunctions(PassContext& context) { return ArgumentBinder(context).Run(); }

}  // namespace graphfold
