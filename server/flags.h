#pragma once

#include <optional>

#include "server/options.h"

namespace graphfold::server {

// Fills `options` from the command line and, for flags that it leaves out, from
// the environment. Returns an exit status if the program should stop: after
// --help or --version, or on wrong usage.
std::optional<int> ParseFlags(int argc, const char* const* argv, ServerOptions& options);

}  // namespace graphfold::server
