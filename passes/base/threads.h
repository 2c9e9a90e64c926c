#pragma once

#include <cstddef>
#include <functional>

namespace graphfold {

// A ParallelFor for a program without a pool: it starts its threads at each call.
// `task` must not throw.
void RunOnNewThreads(size_t count, const std::function<void(size_t)>& task);

}  // namespace graphfold
