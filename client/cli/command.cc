#include "client/cli/command.h"

#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>
#include <system_error>
#include <type_traits>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/cli/terminal.h"
#include "passes/base/errors.h"
#include "passes/base/version.h"
#include "passes/kernels/scale.h"

namespace graphfold {
namespace {

constexpr int kWrongUsage = 2;

constexpr char kSummary[] =
    "Turns a TensorFlow model into a smaller, faster one that computes the same thing.";
constexpr char kFooter[] = R"(Examples:
  graphfold inspect frozen.pb
  graphfold optimize frozen.pb -o folded.pb --inputs image --outputs logits
  graphfold diff frozen.pb folded.pb
  graphfold optimize --help

Exit status: 0 done, 1 refused or failed, 2 wrong usage.)";

CLI::Option* AddParsedFlag(const Flag& flag, const Flag::Parser& parse, CLI::App& app) {
  const auto parse_each = [&parse, name = flag.names](const CLI::results_t& values) {
    for (const std::string& value : values) {
      const absl::Status status = parse(value);
      if (!status.ok()) throw CLI::ValidationError(name, std::string(status.message()));
    }
    return true;
  };
  return app.add_option(flag.names, parse_each, flag.help)->take_all();
}

void AddFlag(const Flag& flag, CLI::App& app) {
  CLI::Option* option = std::visit(
      [&]<typename T>(T* target) {
        if constexpr (std::is_same_v<T, bool>) {
          return app.add_flag(flag.names, *target, flag.help);
        } else if constexpr (std::is_same_v<T, Flag::Parser>) {
          return AddParsedFlag(flag, *target, app);
        } else {
          return app.add_option(flag.names, *target, flag.help)->allow_extra_args(false);
        }
      },
      flag.target);
  option->type_name(flag.value_name)->required(flag.required);
  if (flag.needs != nullptr) option->needs(flag.needs);
  if (flag.excludes != nullptr) option->excludes(flag.excludes);
}

// The arguments, last first, as CLI11 takes them. It would give "--flag=" the next
// argument for its value, so that is spelled as two.
std::vector<std::string> ReversedArguments(int argc, const char* const* argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    absl::string_view argument = argv[i];
    if (absl::StartsWith(argument, "--") && argument.find('=') == argument.size() - 1) {
      arguments.emplace_back();
      argument.remove_suffix(1);
    }
    arguments.emplace_back(argument);
  }
  return arguments;
}

int WrongUsage(absl::string_view message, absl::string_view command) {
  PrintError(message);
  PrintTo(stderr, absl::StrCat("Run 'graphfold ", command, command.empty() ? "" : " ",
                               "--help' for usage.\n"));
  return kWrongUsage;
}

// Names the first argument that `app` had no use for, and what it may have meant.
std::string UnexpectedArgument(const CLI::App& app) {
  const std::string argument = app.remaining().front();
  const std::string typed = argument.substr(0, argument.find('='));
  const bool is_flag = absl::StartsWith(typed, "-");
  std::vector<std::string> known;
  if (is_flag) {
    for (const CLI::Option* option : app.get_options()) known.push_back(option->get_name());
  } else {
    for (const CLI::App* command : app.get_subcommands({})) known.push_back(command->get_name());
  }
  if (known.empty()) return absl::StrCat("unexpected argument ", Quoted(argument));
  NearestName nearest(typed);
  for (const std::string& name : known) nearest.Consider(name);
  return absl::StrCat("unknown ", is_flag ? "flag " : "command ", Quoted(typed),
                      nearest.Suggestion());
}

absl::Status RunAndFlush(Command& command) {
  try {
    absl::Status outcome = command.Run();
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
      outcome.Update(absl::DataLossError("cannot write to standard output"));
    }
    return outcome;
  } catch (const std::bad_alloc&) {
    return PastLimit("out of memory");
  } catch (const std::system_error& error) {
    return PastLimit("the system refused: ", error.what());
  }
}

int Run(Command& command) {
  if (const absl::Status usage = command.CheckUsage(); !usage.ok()) {
    return WrongUsage(usage.message(), command.Help().name);
  }
  const absl::Status outcome = RunAndFlush(command);
  if (!outcome.ok()) PrintError(outcome.message());
  return command.ExitStatus(outcome);
}

}  // namespace

int RunCommandLine(absl::Span<const std::unique_ptr<Command>> commands, int argc,
                   const char* const* argv) {
  CLI::App app(kSummary, "graphfold");
  app.footer(kFooter)->require_subcommand(0, 1);
  app.set_version_flag(
      "--version", [] { return absl::StrCat("graphfold ", Version(), " (", SimdTarget(), ")"); },
      "Print the version, and the instruction set in use");
  for (const auto& command : commands) {
    const CommandHelp help = command->Help();
    CLI::App* parser = app.add_subcommand(help.name, help.summary);
    parser->footer(absl::StrCat("Examples:\n", help.examples));
    for (const Flag& flag : command->Flags()) AddFlag(flag, *parser);
  }

  try {
    app.parse(ReversedArguments(argc, argv));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const CLI::App& parser = app.get_subcommands().empty() ? app : *app.get_subcommands().front();
    // A mistyped flag is the cause, even when its symptom is a missing one.
    return WrongUsage(parser.remaining().empty() ? error.what() : UnexpectedArgument(parser),
                      &parser == &app ? "" : parser.get_name());
  }
  for (const auto& command : commands) {
    if (app.got_subcommand(command->Help().name)) return Run(*command);
  }
  PrintTo(stderr, app.help());
  return kWrongUsage;
}

}  // namespace graphfold
