#include "passes/runtime/schedule.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "passes/analysis/call_site.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/io/graph_def/function_def.h"
#include "passes/io/saved_model/saved_state.h"
#include "passes/ops/run_op.h"

namespace graphfold {
namespace {

using Kind = Instruction::Kind;
using SchedulePtr = std::shared_ptr<const Schedule>;

// What the schedules of one module share.
struct Compilation {
  const Model& model;
  const Resources& resources;
  // Null while the function is being scheduled.
  absl::flat_hash_map<const Function*, SchedulePtr> functions;
  int depth = 0;
};

bool ForwardsInputs(const Node& node) {
  switch (node.op()) {
    case Op::kCheckNumerics:
    case Op::kEnsureShape:
    case Op::kIdentityN:
    case Op::kNoOp:
    case Op::kPlaceholderWithDefault:
    case Op::kPrint:
    case Op::k_Retval:
      return true;
    default:
      return HasTrait(node, kPassesInput) || RecordOf(node.op()).on_value.op == Op::kIdentity;
  }
}

bool Reads(const Instruction& instruction, int slot) {
  // The other inputs of these two are only printed.
  if (instruction.kind == Kind::kAssert || instruction.node->op() == Op::kPrint) return slot == 0;
  if (instruction.kind != Kind::kCall) return true;
  const int argument = slot - RecordOf(instruction.node->op()).call.first_argument;
  return argument < 0 || std::ranges::any_of(instruction.callees, [&](const SchedulePtr& callee) {
           return callee->parameter_registers[argument] != kNoRegister;
         });
}

absl::Status CheckNesting(int depth, const Resources& resources) {
  if (depth <= resources.limits.max_nesting) return absl::OkStatus();
  return PastLimit("function calls nest more than ", resources.limits.max_nesting, " deep");
}

absl::Status LacksType(const Node& node, DType dtype) {
  return CannotRun(node, absl::StrCat("it has no ", NameOf(dtype), " tensors"));
}

absl::StatusOr<StoredTensor> StoredValueOf(const Node& node, const Model& model) {
  if (node.value() != nullptr) return *node.value();
  if (model.saved == nullptr || !model.saved->values.Has(node))
    return InvalidArgument("no checkpoint holds its value");
  GF_ASSIGN_OR_RETURN(const std::vector<StoredTensor> values, model.saved->values.Read(node));
  return values.front();
}

// NOLINTBEGIN(misc-no-recursion): bounded by the limit on nesting.
absl::StatusOr<SchedulePtr> ScheduleFunction(Function& function, const Node& call,
                                             Compilation& compilation);

// Orders the nodes of one graph by a depth-first search from its outputs, which keeps few tensors
// alive at a time.
class Scheduler {
 public:
  Scheduler(Compilation& compilation, std::vector<Value> parameters)
      : compilation_(compilation), parameters_(parameters.begin(), parameters.end()) {
    for (const Value parameter : parameters) fed_nodes_.insert(parameter.node);
    schedule_.parameters = std::move(parameters);
  }

  // `effects` must run too, unless it is null.
  absl::StatusOr<SchedulePtr> Run(std::vector<Value> outputs, const Node* effects) && {
    for (const Value output : outputs) {
      if (!parameters_.contains(output)) GF_RETURN_IF_ERROR(Visit(*output.node));
      schedule_.output_registers.push_back(RegisterOf(output));
    }
    if (effects != nullptr) GF_RETURN_IF_ERROR(Visit(*effects));
    for (const Value parameter : schedule_.parameters) {
      const bool is_read = registers_.contains(parameter);
      schedule_.parameter_registers.push_back(is_read ? RegisterOf(parameter) : kNoRegister);
    }
    schedule_.outputs = std::move(outputs);
    MarkLastUses();
    return std::make_shared<const Schedule>(std::move(schedule_));
  }

 private:
  static constexpr int kInProgress = -1;

  struct Frame {
    Instruction instruction;
    // What must run before it, and how many of those were visited.
    NodeList sources;
    size_t visited = 0;
  };

  absl::Status Visit(const Node& root) {
    std::vector<Frame> stack;
    GF_RETURN_IF_ERROR(Push(root, stack));
    while (!stack.empty()) {
      Frame& top = stack.back();
      if (top.visited < top.sources.size()) {
        const Node& source = *top.sources[top.visited++];
        GF_RETURN_IF_ERROR(Push(source, stack));
      } else {
        Emit(std::move(top));
        stack.pop_back();
      }
    }
    return absl::OkStatus();
  }

  absl::Status Push(const Node& node, std::vector<Frame>& stack) {
    const bool is_new = index_of_.try_emplace(&node, kInProgress).second;
    if (!is_new) return absl::OkStatus();
    GF_RETURN_IF_ERROR(compilation_.resources.cancellation.Check());
    Frame frame{{.node = &node}};
    const absl::Status lowered = Lower(frame.instruction);
    if (!lowered.ok() && !absl::IsInvalidArgument(lowered)) return lowered;
    frame.instruction.refusal = lowered;
    for (int slot = 0; slot < node.input_count(); ++slot) {
      if (Waits(frame.instruction, slot) && !parameters_.contains(node.input(slot)))
        frame.sources.push_back(node.input(slot).node);
    }
    for (const Link& control : node.controls()) {
      if (!fed_nodes_.contains(control.node)) frame.sources.push_back(control.node);
    }
    stack.push_back(std::move(frame));
    return absl::OkStatus();
  }

  // Even a node that is refused needs its inputs, since they tell whether it is dead.
  static bool Waits(const Instruction& instruction, int slot) {
    if (IsBackEdge(instruction.node->input(slot))) return false;
    return !instruction.refusal.ok() || Reads(instruction, slot);
  }

  absl::Status Lower(Instruction& instruction) {
    const Node& node = *instruction.node;
    if (node.op() == Op::kConst || HasTrait(node, kIsVariable)) return LowerConstant(instruction);
    if (const std::optional<CallSite> site = CallSite::Of(node, compilation_.model.library))
      return LowerCall(*site, instruction);
    if (ForwardsInputs(node)) {
      instruction.kind = Kind::kForward;
    } else if (node.op() == Op::kAssert) {
      instruction.kind = Kind::kAssert;
    } else if (IsSwitch(node.op())) {
      instruction.kind = Kind::kSwitch;
    } else if (IsMerge(node.op()) && !IsLoopHeader(node)) {
      instruction.kind = Kind::kMerge;
    } else if (HasTrait(node, kTakesFeed)) {
      if (SizeOf(node.output_type()) == 0) return LacksType(node, node.output_type());
      return CannotRun(node, "it is none of the inputs, so nothing feeds it");
    } else if (!CanRun(node.op())) {
      return CannotRun(node, "it has no kernel for this op");
    }
    return absl::OkStatus();
  }

  absl::Status LowerConstant(Instruction& instruction) const {
    const Node& node = *instruction.node;
    instruction.kind = Kind::kConstant;
    const absl::StatusOr<StoredTensor> stored = StoredValueOf(node, compilation_.model);
    if (absl::IsInvalidArgument(stored.status())) return CannotRun(node, stored.status().message());
    GF_RETURN_IF_ERROR(stored.status());
    if (SizeOf(stored->dtype()) == 0) return LacksType(node, stored->dtype());
    GF_ASSIGN_OR_RETURN(instruction.constant, stored->Load(compilation_.resources.budget));
    return absl::OkStatus();
  }

  absl::Status LowerCall(const CallSite& site, Instruction& instruction) {
    instruction.kind = site.is_loop ? Kind::kLoop : Kind::kCall;
    for (Function* function : site.callees) {
      GF_ASSIGN_OR_RETURN(SchedulePtr callee,
                          ScheduleFunction(*function, *site.node, compilation_));
      // A function that was scheduled earlier adds its nesting without being entered again.
      schedule_.nesting = std::max(schedule_.nesting, callee->nesting + 1);
      GF_RETURN_IF_ERROR(CheckNesting(schedule_.nesting, compilation_.resources));
      if (std::ssize(callee->parameters) != site.argument_count())
        return CannotRun(*site.node, "its function takes another number of arguments");
      if (!HasTrait(*site.node, kChooses)) GF_RETURN_IF_ERROR(callee->refusal);
      instruction.callees.push_back(std::move(callee));
    }
    return absl::OkStatus();
  }

  void Emit(Frame frame) {
    Instruction& instruction = frame.instruction;
    const Node& node = *instruction.node;
    for (int slot = 0; slot < node.input_count(); ++slot) {
      const bool waits = Waits(instruction, slot);
      instruction.operands.push_back(waits ? RegisterOf(node.input(slot)) : kNoRegister);
    }
    for (const Link& control : node.controls()) {
      const int source = IndexOf(*control.node);
      if (source != kInProgress) instruction.controls.push_back(source);
    }
    int depth = 0;
    for (const Node* source : frame.sources) {
      if (IndexOf(*source) != kInProgress) depth = std::max(depth, depths_[IndexOf(*source)]);
    }
    if (depth == 0) schedule_.refusal.Update(instruction.refusal);
    if (instruction.kind == Kind::kSwitch) ++depth;
    if (instruction.kind == Kind::kMerge && depth > 0) --depth;
    depths_.push_back(depth);
    index_of_[&node] = static_cast<int>(schedule_.instructions.size());
    schedule_.instructions.push_back(std::move(instruction));
  }

  int IndexOf(const Node& node) const {
    const auto entry = index_of_.find(&node);
    return entry == index_of_.end() ? kInProgress : entry->second;
  }

  // A value gets its register when it is first read, after its node was emitted.
  int RegisterOf(Value value) {
    const auto [entry, is_new] = registers_.try_emplace(value, schedule_.register_count);
    if (!is_new) return entry->second;
    ++schedule_.register_count;
    const int producer = parameters_.contains(value) ? kInProgress : IndexOf(*value.node);
    if (producer != kInProgress)
      schedule_.instructions[producer].results.push_back({value.port, entry->second});
    return entry->second;
  }

  void MarkLastUses() {
    std::vector<bool> is_read_later(schedule_.register_count);
    for (const int place : schedule_.output_registers) is_read_later[place] = true;
    std::vector<Instruction>& instructions = schedule_.instructions;
    for (auto each = instructions.rbegin(); each != instructions.rend(); ++each) {
      for (const int place : each->operands) {
        if (place == kNoRegister || is_read_later[place]) continue;
        is_read_later[place] = true;
        each->last_uses.push_back(place);
      }
    }
  }

  Compilation& compilation_;
  const absl::flat_hash_set<Value> parameters_;
  absl::flat_hash_set<const Node*> fed_nodes_;
  Schedule schedule_;
  absl::flat_hash_map<const Node*, int> index_of_;
  absl::flat_hash_map<Value, int> registers_;
  // For each instruction, how many branches its outputs lie in.
  std::vector<int> depths_;
};

std::vector<Value> OutputsOf(const NodeList& nodes) {
  std::vector<Value> values;
  for (const Node* node : nodes) values.push_back(node->output());
  return values;
}

absl::StatusOr<SchedulePtr> ScheduleFunction(Function& function, const Node& call,
                                             Compilation& compilation) {
  if (const auto known = compilation.functions.find(&function);
      known != compilation.functions.end()) {
    if (known->second == nullptr) return CannotRun(call, "its function calls itself");
    return known->second;
  }
  const Body* body = BodyOf(function, compilation.model);
  if (body == nullptr)
    return CannotRun(call, absl::StrCat("it cannot read the function ", Quoted(function.name)));
  GF_RETURN_IF_ERROR(CheckNesting(compilation.depth + 1, compilation.resources));
  compilation.functions[&function] = nullptr;
  ++compilation.depth;
  Scheduler scheduler(compilation, OutputsOf(body->arguments));
  GF_ASSIGN_OR_RETURN(SchedulePtr schedule,
                      std::move(scheduler).Run(OutputsOf(body->results), body->effects));
  --compilation.depth;
  compilation.functions[&function] = schedule;
  return schedule;
}
// NOLINTEND(misc-no-recursion)

}  // namespace

absl::StatusOr<SchedulePtr> ScheduleModule(const Model& model, absl::Span<const Value> outputs,
                                           const Feeds& feeds, const Resources& resources) {
  std::vector<Value> parameters;
  for (const auto& [value, tensor] : feeds) parameters.push_back(value);
  // A hash map has no order.
  std::ranges::sort(parameters, {},
                    [](Value value) { return std::pair(value.node->id(), value.port); });
  Compilation compilation{model, resources};
  return Scheduler(compilation, std::move(parameters))
      .Run({outputs.begin(), outputs.end()}, nullptr);
}

absl::Status CannotRun(const Node& node, absl::string_view cause) {
  const bool is_known = node.op() != Op::kNotInTable;
  return InvalidArgument("the runtime cannot run ", Quoted(node.name()), " (",
                         is_known ? std::string(node.op_name()) : Quoted(node.op_name()),
                         "): ", cause);
}

}  // namespace graphfold
