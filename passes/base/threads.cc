#include "passes/base/threads.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

namespace graphfold {
namespace {

// The tasks are bound by memory, which a few threads keep busy.
constexpr size_t kMostThreads = 4;

}  // namespace

void RunOnNewThreads(size_t count, const std::function<void(size_t)>& task) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < count; index = next++) task(index);
  };
  static const size_t cores = std::thread::hardware_concurrency();
  const size_t threads = std::min({count, kMostThreads, cores});
  std::vector<std::jthread> others;
  while (others.size() + 1 < threads) others.emplace_back(work);
  work();
}

}  // namespace graphfold
