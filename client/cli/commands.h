#pragma once

#include <memory>

#include "client/cli/command.h"

// Each is defined in the file of its name.

namespace graphfold {

std::unique_ptr<Command> OptimizeCommand();
std::unique_ptr<Command> PassesCommand();
std::unique_ptr<Command> TransformGraphCommand();

}  // namespace graphfold
