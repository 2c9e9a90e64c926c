#include "client/cli/deferred_signals.h"

#include <atomic>
#include <csignal>

#include "passes/io/paths.h"

namespace graphfold {
namespace {

// SIGXFSZ comes when a file outgrows `ulimit -f`.
constexpr int kSignals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXFSZ};

std::atomic<int> received_signal = 0;

// Any thread may run this, so it only sets flags.
void Defer(int signal) {
  received_signal = signal;
  DeferredSignals::cancellation().Cancel();
}

}  // namespace

DeferredSignals::DeferredSignals(const std::string& path) {
  // A stream leaves nothing to remove, and its reader may keep the write waiting for ever.
  if (IsStream(path)) return;
  // A handler must not be the one to allocate it.
  cancellation();
  for (const int signal : kSignals) {
    struct sigaction current {};
    sigaction(signal, nullptr, &current);
    if (current.sa_handler != SIG_DFL) continue;
    std::signal(signal, Defer);
    deferred_.push_back(signal);
  }
}

DeferredSignals::~DeferredSignals() {
  for (const int signal : deferred_) std::signal(signal, SIG_DFL);
  if (received_signal != 0) std::raise(received_signal);
}

const Cancellation& DeferredSignals::cancellation() {
  static const Cancellation cancellation;
  return cancellation;
}

}  // namespace graphfold
