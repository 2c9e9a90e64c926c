#include <google/protobuf/stubs/logging.h>

#include <array>
#include <cstdint>

#include "client/cli/commands.h"
#include "client/cli/heap.h"

// As it loads, libhwy 1.0 spends 5 ms in this function to calibrate a benchmark timer
// that we never use. A definition in the program takes the place of its own.
namespace hwy::platform {
uint64_t TimerResolution() { return 1; }
}  // namespace hwy::platform

int main(int argc, char** argv) {
  graphfold::PutHeapInHugePages();
  graphfold::PutSmallObjectsInArena();
  // Our own message says why a model does not parse.
  const google::protobuf::LogSilencer silencer;
  const std::array commands = {graphfold::OptimizeCommand(), graphfold::InspectCommand(),
                               graphfold::DiffCommand(),     graphfold::VerifyCommand(),
                               graphfold::PassesCommand(),   graphfold::TransformGraphCommand()};
  return graphfold::RunCommandLine(commands, argc, argv);
}
