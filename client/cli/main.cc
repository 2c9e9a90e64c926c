#include <array>

#include "client/cli/commands.h"

int main(int argc, char** argv) {
  const std::array commands = {graphfold::OptimizeCommand(), graphfold::PassesCommand(),
                               graphfold::TransformGraphCommand()};
  return graphfold::RunCommandLine(commands, argc, argv);
}
