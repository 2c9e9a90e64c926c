#pragma once

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "passes/runtime/interpreter.h"

// A graph as a list of instructions over numbered registers.
namespace graphfold {

// What an instruction has in place of an operand that it does not read.
inline constexpr int kNoRegister = -1;

struct Instruction {
  enum class Kind {
    // It gives `constant`. The handle of a variable is simply the variable's value.
    kConstant,
    kCompute,
    // Its outputs are its inputs.
    kForward,
    kAssert,
    kSwitch,
    kMerge,
    // It runs one of `callees`, which its first input chooses if there are several.
    kCall,
    kLoop,
  };
  struct Result {
    int port;
    int place;
  };

  const Node* node = nullptr;
  Kind kind = Kind::kCompute;
  // What running it fails with, if it cannot run.
  absl::Status refusal;
  std::optional<Tensor> constant;
  std::vector<std::shared_ptr<const Schedule>> callees;

  // A register for each input of the node.
  std::vector<int> operands;
  // The instructions that it waits for. It is dead if one of them is.
  std::vector<int> controls;
  std::vector<Result> results;
  // The registers that nothing reads afterwards.
  std::vector<int> last_uses;
};

struct Schedule {
  // The fed values or, in a function, the arguments, and their registers.
  std::vector<Value> parameters;
  std::vector<int> parameter_registers;
  std::vector<Instruction> instructions;
  std::vector<Value> outputs;
  std::vector<int> output_registers;
  int register_count = 0;
  // How deep the calls below it nest.
  int nesting = 0;
  // That of the first instruction that is in no branch and cannot run.
  absl::Status refusal;
};

absl::StatusOr<std::shared_ptr<const Schedule>> ScheduleModule(const Model& model,
                                                               absl::Span<const Value> outputs,
                                                               const Feeds& feeds,
                                                               const Resources& resources);

// "the runtime cannot run 'conv' (Conv2D): " and the cause.
absl::Status CannotRun(const Node& node, absl::string_view cause);

}  // namespace graphfold
