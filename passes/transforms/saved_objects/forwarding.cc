#include "passes/transforms/saved_objects/forwarding.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "passes/analysis/call_site.h"
#include "passes/io/graph_def/function_def.h"
#include "passes/io/graph_def/function_signature.h"

namespace graphfold {
namespace {

constexpr const char* kMarksToStay[] = {"_noinline", "_XlaMustCompile"};

Value BehindIdentities(Value value) {
  while (value.node->op() == Op::kIdentity) value = value.node->input(0);
  return value;
}

// Null unless that call is all that `body` computes.
const Node* OnlyCallOf(const Body& body) {
  NodeList nodes = body.graph.Nodes();
  std::erase_if(nodes, [&](const Node* node) {
    return !body.Computes(*node) || node->op() == Op::kIdentity || node->op() == Op::kNoOp;
  });
  if (nodes.size() != 1 || !nodes.front()->device().empty()) return nullptr;
  const Op op = nodes.front()->op();
  return op == Op::kPartitionedCall || op == Op::kStatefulPartitionedCall ? nodes.front() : nullptr;
}

// In a malformed model, a function may declare other types than the one that it calls.
bool KeepsTypes(const Forwarding& step, const tf::OpDef& shell) {
  const tf::OpDef& core = HeadOf(*step.core).signature();
  for (int i = 0; i < std::ssize(step.arguments); ++i) {
    if (core.input_arg(i).type() != shell.input_arg(step.arguments[i]).type()) return false;
  }
  for (int i = 0; i < std::ssize(step.results); ++i) {
    if (core.output_arg(step.results[i]).type() != shell.output_arg(i).type()) return false;
  }
  return true;
}

// One step inward.
std::optional<Forwarding> Unwrapped(Function& shell, const Module& module) {
  const Body* body = BodyOf(shell, module);
  const Node* call = body == nullptr ? nullptr : OnlyCallOf(*body);
  Function* callee = call == nullptr ? nullptr : PlainCallee(*call, module.library);
  if (callee == nullptr) return std::nullopt;
  for (const char* mark : kMarksToStay) {
    const bool is_marked = HasFlag(shell, mark) || call->BoolAttr(mark) == true;
    if (is_marked && !HasFlag(*callee, mark)) return std::nullopt;
  }
  const tf::OpDef& signature = HeadOf(*callee).signature();
  if (signature.attr_size() > 0 || signature.input_arg_size() != call->input_count() ||
      signature.output_arg_size() != call->output_count())
    return std::nullopt;

  Forwarding step = {.core = callee, .scope = absl::StrCat("/", call->name())};
  absl::flat_hash_set<const Node*> passed;
  for (const Input& input : call->inputs()) {
    const Node& argument = *BehindIdentities(input).node;
    const bool is_first_use = passed.insert(&argument).second;
    if (argument.op() != Op::k_Arg || !is_first_use) return std::nullopt;
    step.arguments.push_back(static_cast<int>(*argument.IntAttr("index")));
  }
  for (const Node* result : body->results) {
    const Value value = BehindIdentities(result->input(0));
    if (value.node != call) return std::nullopt;
    step.results.push_back(value.port);
  }
  return KeepsTypes(step, HeadOf(shell).signature()) ? std::optional(step) : std::nullopt;
}

std::vector<int> Indices(int count) {
  std::vector<int> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

}  // namespace

Forwarding ForwardingOf(Function& shell, const Module& module, int max_nesting) {
  const tf::OpDef& signature = HeadOf(shell).signature();
  Forwarding whole = {&shell, Indices(signature.input_arg_size()),
                      Indices(signature.output_arg_size())};
  for (int depth = 0; depth < max_nesting; ++depth) {
    std::optional<Forwarding> step = Unwrapped(*whole.core, module);
    if (!step) break;
    for (int& argument : step->arguments) argument = whole.arguments[argument];
    for (int& result : whole.results) result = step->results[result];
    whole.core = step->core;
    whole.arguments = std::move(step->arguments);
    whole.scope += step->scope;
  }
  return whole;
}

}  // namespace graphfold
