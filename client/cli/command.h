#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"

namespace graphfold {

// A command-line argument, and the variable that receives it.
struct Flag {
  // What it refuses is wrong usage.
  using Parser = std::function<absl::Status(const std::string& value)>;

  // "-o,--output", or "MODEL" for a positional argument.
  const char* names;
  // What --help calls the value; empty for a switch or a positional argument.
  const char* value_name;
  // A bool is a switch; a vector or a parser takes one value each time the flag is given.
  std::variant<bool*, double*, std::string*, std::vector<std::string>*, Parser*> target;
  const char* help;
  bool required = false;
  // An earlier flag, without which this one makes no sense.
  const char* needs = nullptr;
  // An earlier flag, with which this one makes no sense.
  const char* excludes = nullptr;
};

struct CommandHelp {
  const char* name;
  const char* summary;
  const char* examples;
};

// A subcommand of `graphfold`. It is parsed, checked and run, once.
class Command {
 public:
  virtual ~Command() = default;

  virtual CommandHelp Help() const = 0;
  // The targets point into this object.
  virtual std::vector<Flag> Flags() = 0;
  // A failure here is wrong usage.
  virtual absl::Status CheckUsage() { return absl::OkStatus(); }
  virtual absl::Status Run() = 0;
  virtual int ExitStatus(const absl::Status& outcome) const { return outcome.ok() ? 0 : 1; }
};

// Runs the command that `argv` names, and returns the exit status: 2 for wrong usage.
int RunCommandLine(absl::Span<const std::unique_ptr<Command>> commands, int argc,
                   const char* const* argv);

}  // namespace graphfold
