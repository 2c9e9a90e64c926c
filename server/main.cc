#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <ctime>

#include "server/flags.h"
#include "server/heaps.h"
#include "server/log.h"
#include "server/server.h"

namespace graphfold::server {
namespace {

// Threads inherit the mask, so that only sigtimedwait() sees these signals.
sigset_t BlockSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// The system closes a parent's end of the pipe, however the parent ends.
bool IsStdinClosed() {
  pollfd input{.fd = STDIN_FILENO};
  return poll(&input, 1, 0) > 0;
}

int Serve(const ServerOptions& options) {
  const sigset_t signals = BlockSignals();
  // A log reader that goes away must not take the server with it.
  std::signal(SIGPIPE, SIG_IGN);
  Heaps heaps(options.workers);
  SetUpLog(options.log_format, options.log_level);

  const auto server = Server::Start(options);
  if (!server.ok()) {
    LogLine(Severity::kError, server.status().message()).Write();
    return 1;
  }
  const timespec second{.tv_sec = 1};
  while (true) {
    const int signal = sigtimedwait(&signals, nullptr, &second);
    if (signal == SIGTERM || signal == SIGINT) break;
    if (options.stop_with_stdin && IsStdinClosed()) break;
    if (signal == SIGHUP) (*server)->Reload();
    (*server)->Maintain();
    if ((*server)->idle()) heaps.ReturnFreeMemory();
  }
  (*server)->Drain();
  LogLine(Severity::kInfo, "stopped").Write();
  return 0;
}

}  // namespace
}  // namespace graphfold::server

int main(int argc, char** argv) {
  graphfold::server::ServerOptions options;
  if (const auto status = graphfold::server::ParseFlags(argc, argv, options)) return *status;
  const int status = graphfold::server::Serve(options);
  graphfold::server::FlushLog();
  return status;
}
