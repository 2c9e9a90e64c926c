#pragma once

#include <memory>

#include "client/cli/command.h"

// Each command is defined in the file of its name.

namespace graphfold {

inline constexpr char kModelHelp[] =
    "A GraphDef (.pb, .pbtxt), a MetaGraphDef (.meta) or a SavedModel folder";

std::unique_ptr<Command> DiffCommand();
std::unique_ptr<Command> InspectCommand();
std::unique_ptr<Command> OptimizeCommand();
std::unique_ptr<Command> PassesCommand();
std::unique_ptr<Command> TransformGraphCommand();
std::unique_ptr<Command> VerifyCommand();

}  // namespace graphfold
