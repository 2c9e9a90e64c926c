#include "passes/runtime/interpreter.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "passes/base/errors.h"
#include "passes/base/status_macros.h"
#include "passes/ir/tensor_name.h"
#include "passes/ops/op_record.h"
#include "passes/ops/run_op.h"
#include "passes/runtime/schedule.h"

namespace graphfold {
namespace {

using Kind = Instruction::Kind;
// Nothing stands for a value in a branch that was not taken, and for one that is not read.
using Values = std::vector<std::optional<Tensor>>;

// This ends a loop that never would, and calls that multiply.
constexpr int64_t kMostInstructions = 20'000'000;

// As If and While read their conditions.
bool IsTrue(const Tensor& condition) {
  if (condition.rank() > 0) return condition.size() > 0;
  return IsFloating(condition.dtype())
             ? condition.DoubleAt(0) != 0
             : std::ranges::any_of(condition.bytes().view(), [](char byte) { return byte != 0; });
}

std::string Describe(absl::Span<const Tensor> tensors) {
  constexpr size_t kMostShown = 8;
  return absl::StrJoin(tensors.subspan(0, kMostShown), ", ", [](std::string* out, const Tensor& t) {
    absl::StrAppend(out, NameOf(t.dtype()), ShapeText(t.shape()));
  });
}

absl::StatusOr<Values> RunSwitch(const Node& node, const Values& operands) {
  if (operands[1]->size() != 1) return CannotRun(node, "its predicate is no scalar");
  Values outputs(2);
  outputs[operands[1]->bytes().view()[0] != 0 ? 1 : 0] = operands[0];
  return outputs;
}

Values RunMerge(const Values& operands) {
  const auto live = std::ranges::find_if(operands, &std::optional<Tensor>::has_value);
  return {*live, Tensor::OfInts(DType::kInt32, {}, {live - operands.begin()})};
}

absl::StatusOr<Values> RunAssert(const Node& node, const Tensor& condition) {
  if (condition.size() == 1 && condition.bytes().view()[0] != 0) return Values();
  return InvalidArgument("the assertion ", Quoted(node.name()), " fails");
}

// One run of a program.
class Execution {
 public:
  Execution(const Resources& resources, Observer* observer)
      : resources_(resources), observer_(observer) {}

  // NOLINTBEGIN(misc-no-recursion): scheduling has bounded the depth of calls.
  absl::StatusOr<Values> Run(const Schedule& schedule, Values arguments) {
    GF_RETURN_IF_ERROR(schedule.refusal);
    Values registers(schedule.register_count);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const int place = schedule.parameter_registers[i];
      if (place != kNoRegister) registers[place] = std::move(arguments[i]);
    }
    arguments.clear();
    std::vector<bool> has_run;
    for (const Instruction& instruction : schedule.instructions) {
      GF_RETURN_IF_ERROR(CheckLimits());
      has_run.push_back(IsLive(instruction, registers, has_run));
      Values operands = TakeOperands(instruction, registers);
      if (!has_run.back()) continue;
      GF_ASSIGN_OR_RETURN(Values outputs, Execute(instruction, std::move(operands)));
      for (const auto [port, place] : instruction.results) {
        if (port >= std::ssize(outputs))
          return CannotRun(*instruction.node, absl::StrCat("it does not compute output ", port));
        registers[place] = std::move(outputs[port]);
      }
    }
    Values outputs;
    for (size_t i = 0; i < schedule.outputs.size(); ++i) {
      outputs.push_back(registers[schedule.output_registers[i]]);
      if (outputs.back()) continue;
      return InvalidArgument(Quoted(Spell(schedule.outputs[i])),
                             " lies in a branch that is not taken");
    }
    return outputs;
  }

 private:
  absl::Status CheckLimits() {
    ++executed_;
    if (executed_ > kMostInstructions)
      return PastLimit("one sample runs more than ", kMostInstructions, " nodes");
    return resources_.cancellation.Check();
  }

  static bool IsLive(const Instruction& instruction, const Values& registers,
                     const std::vector<bool>& has_run) {
    const auto is_live = [&](int place) { return place == kNoRegister || registers[place]; };
    if (instruction.kind == Kind::kMerge) return std::ranges::any_of(instruction.operands, is_live);
    return std::ranges::all_of(instruction.operands, is_live) &&
           std::ranges::all_of(instruction.controls, [&](int source) { return has_run[source]; });
  }

  static Values TakeOperands(const Instruction& instruction, Values& registers) {
    Values operands;
    for (const int place : instruction.operands)
      operands.push_back(place == kNoRegister ? std::nullopt : registers[place]);
    for (const int place : instruction.last_uses) registers[place].reset();
    return operands;
  }

  absl::StatusOr<Values> Execute(const Instruction& instruction, Values operands) {
    GF_RETURN_IF_ERROR(instruction.refusal);
    switch (instruction.kind) {
      case Kind::kConstant:
        return Values{instruction.constant};
      case Kind::kAssert:
        return RunAssert(*instruction.node, *operands[0]);
      case Kind::kSwitch:
        return RunSwitch(*instruction.node, operands);
      case Kind::kMerge:
        return RunMerge(operands);
      case Kind::kCall:
        return RunCall(instruction, std::move(operands));
      case Kind::kLoop:
        return RunLoop(instruction, std::move(operands));
      default:
        return RunObserved(instruction, std::move(operands));
    }
  }

  absl::StatusOr<Values> RunCall(const Instruction& call, Values operands) {
    if (!HasTrait(*call.node, kChooses)) return Run(*call.callees.front(), std::move(operands));
    const Tensor choice = *operands.front();
    operands.erase(operands.begin());
    const bool is_case = call.node->attr("branches") != nullptr;
    if (is_case && (choice.size() != 1 || !IsInteger(choice.dtype())))
      return CannotRun(*call.node, "its index is no scalar");
    // A Case takes its last branch for any index that is out of range.
    const uint64_t index = is_case ? choice.IntAt(0) : int64_t{!IsTrue(choice)};
    const size_t branch = std::min<uint64_t>(index, call.callees.size() - 1);
    return Run(*call.callees[branch], std::move(operands));
  }

  absl::StatusOr<Values> RunLoop(const Instruction& loop, Values state) {
    const Schedule& condition = *loop.callees.front();
    const Schedule& body = *loop.callees.back();
    if (condition.outputs.size() != 1 || body.outputs.size() != state.size())
      return CannotRun(*loop.node, "its functions do not fit it");
    while (true) {
      GF_ASSIGN_OR_RETURN(const Values goes_on, Run(condition, state));
      if (!IsTrue(*goes_on.front())) return state;
      GF_ASSIGN_OR_RETURN(state, Run(body, std::move(state)));
    }
  }
  // NOLINTEND(misc-no-recursion)

  absl::StatusOr<Values> RunObserved(const Instruction& instruction, Values operands) {
    const Node& node = *instruction.node;
    std::vector<Tensor> tensors;
    for (std::optional<Tensor>& operand : operands) {
      if (operand) tensors.push_back(*std::move(operand));
    }
    const bool is_observed = observer_ != nullptr && !tensors.empty();
    if (is_observed) GF_RETURN_IF_ERROR(observer_->BeforeNode(node, tensors));
    if (instruction.kind == Kind::kCompute) {
      GF_ASSIGN_OR_RETURN(tensors, Compute(node, tensors));
    }
    if (is_observed) GF_RETURN_IF_ERROR(observer_->AfterNode(node, tensors));
    return Values(tensors.begin(), tensors.end());
  }

  absl::StatusOr<std::vector<Tensor>> Compute(const Node& node, absl::Span<const Tensor> inputs) {
    std::vector<Tensor> outputs = RunOp(node, inputs, resources_);
    // A kernel that stopped early may have left anything in its output.
    GF_RETURN_IF_ERROR(resources_.cancellation.Check());
    GF_RETURN_IF_ERROR(resources_.budget.FirstRefusal());
    if (!outputs.empty()) return outputs;
    return CannotRun(node, absl::StrCat("it fails on ", Describe(inputs),
                                        ", or has no kernel for these types and attributes"));
  }

  const Resources& resources_;
  Observer* observer_;
  int64_t executed_ = 0;
};

}  // namespace

absl::StatusOr<Program> Program::Compile(const Model& model, absl::Span<const Value> outputs,
                                         const Feeds& feeds, const Resources& resources) {
  GF_ASSIGN_OR_RETURN(auto schedule, ScheduleModule(model, outputs, feeds, resources));
  GF_RETURN_IF_ERROR(schedule->refusal);
  return Program(std::move(schedule));
}

absl::StatusOr<std::vector<Tensor>> Program::Run(const Feeds& feeds, const Resources& resources,
                                                 Observer* observer) const {
  Values arguments;
  for (const Value parameter : schedule_->parameters) {
    const auto feed = feeds.find(parameter);
    if (feed == feeds.end()) return InvalidArgument("nothing feeds ", Quoted(Spell(parameter)));
    arguments.emplace_back(feed->second);
  }
  GF_ASSIGN_OR_RETURN(Values values,
                      Execution(resources, observer).Run(*schedule_, std::move(arguments)));
  std::vector<Tensor> outputs;
  for (std::optional<Tensor>& value : values) outputs.push_back(*std::move(value));
  return outputs;
}

absl::StatusOr<std::vector<Tensor>> RunModule(const Model& model, absl::Span<const Value> outputs,
                                              const Feeds& feeds, const Resources& resources,
                                              Observer* observer) {
  GF_ASSIGN_OR_RETURN(const Program program, Program::Compile(model, outputs, feeds, resources));
  return program.Run(feeds, resources, observer);
}

}  // namespace graphfold
