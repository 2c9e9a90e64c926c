// grpc_benchmark SERVER_PROGRAM LARGE_MODEL [NODE_BOUND_MODEL SMALL_MODEL]
//
// Times graphfold-server on loopback, and prints one JSON object. LARGE_MODEL goes
// through Optimize and, in turns, through a bare echo: all up, then all down. With
// the other two it also compares one worker with two and with two servers, and times
// SMALL_MODEL alone and beside LARGE_MODEL.

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <deque>
#include <fstream>
#include <iostream>
#include <thread>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/blocking_call.h"
#include "client/client.h"
#include "passes/io/model_files.h"
#include "protos/transport/chunks.h"
#include "server/heaps.h"

namespace graphfold {
namespace {

constexpr int kRounds = 15;
constexpr int kThroughputRounds = 5;
constexpr int kCallers = 4;
constexpr int kCallsEach = 3;
constexpr char kListening[] = "listening on ";
constexpr double kMebibyte = 1 << 20;

[[noreturn]] void Fail(absl::string_view message) {
  std::cerr << "grpc_benchmark: " << message << "\n";
  std::_Exit(1);
}

template <typename T>
T OrFail(absl::StatusOr<T> result) {
  if (!result.ok()) Fail(result.status().message());
  return *std::move(result);
}

// Keeps each message as it came, without a copy, and then sends them all back.
class Echo : public grpc::ServerGenericBidiReactor {
 public:
  Echo() { StartRead(&messages_.emplace_back()); }

  void OnReadDone(bool ok) override {
    if (ok) return StartRead(&messages_.emplace_back());
    messages_.pop_back();
    WriteNext();
  }
  void OnWriteDone(bool ok) override {
    messages_.pop_front();
    if (!ok) messages_.clear();
    WriteNext();
  }
  void OnDone() override { delete this; }

 private:
  void WriteNext() {
    messages_.empty() ? Finish(grpc::Status::OK) : StartWrite(&messages_.front());
  }

  std::deque<grpc::ByteBuffer> messages_;
};

void ServeEcho() {
  struct Service : grpc::CallbackGenericService {
    grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext*) override {
      return new Echo;
    }
  } service;
  const server::Heaps heaps(/*workers=*/0);
  int port = 0;
  const auto server = grpc::ServerBuilder()
                          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                          .RegisterCallbackGenericService(&service)
                          .BuildAndStart();
  std::cerr << absl::StrCat(kListening, "127.0.0.1:", port, "\n");
  server->Wait();
}

// A server in a child process. Make them all before this process starts to use gRPC.
class Child {
 public:
  explicit Child(const std::function<void()>& serve) {
    const int log = memfd_create("log", 0);
    pid_ = fork();
    if (pid_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      dup2(log, STDERR_FILENO);
      serve();
      std::_Exit(1);
    }
    while (address_.empty()) {
      if (waitpid(pid_, nullptr, WNOHANG) != 0) Fail("a server did not start");
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      address_ = After(absl::StrCat("/proc/self/fd/", log), kListening);
    }
  }

  const std::string& address() const { return address_; }

  // `field` is "VmRSS:" for the memory now, or "VmHWM:" for its peak.
  double Mebibytes(absl::string_view field) const {
    return std::stod(After(absl::StrCat("/proc/", pid_, "/status"), field)) / 1024;
  }

 private:
  // The rest of the first line of the file that holds `marker`.
  static std::string After(const std::string& path, absl::string_view marker) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      const size_t at = absl::string_view(line).find(marker);
      if (at != absl::string_view::npos) return line.substr(at + marker.size());
    }
    return "";
  }

  pid_t pid_;
  std::string address_;
};

Child StartServer(const char* program, const char* workers) {
  return Child([&] {
    execl(program, program, "--listen", "127.0.0.1:0", "--metrics-listen", "off", "--workers",
          workers, nullptr);
  });
}

void CallEcho(const std::shared_ptr<grpc::Channel>& channel, const ModelBytes& model) {
  BlockingCall call(channel, "/Echo/Echo", "", {}, BlockingCall::Deadline::max());
  for (ChunkWriter chunks(AsRopes(model), 1); !chunks.done();) call.Write(chunks.Next());
  call.CloseWrites();
  std::deque<grpc::ByteBuffer> echoed;
  size_t bytes = 0;
  while (call.Read(echoed.emplace_back())) bytes += echoed.back().Length();
  if (!call.Finish().ok() || bytes < model.size()) Fail("the echo failed");
}

v1::Report CallOptimize(const Client& client, const ModelBytes& model) {
  v1::OptimizeOptions options;
  options.set_omit_diffs(true);
  return OrFail(client.Optimize(model, options)).report;
}

class Timings {
 public:
  void Time(const std::function<void()>& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    seconds_.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  double Median() {
    std::ranges::sort(seconds_);
    return seconds_[seconds_.size() / 2];
  }

 private:
  std::vector<double> seconds_;
};

class Figures {
 public:
  void Add(const char* name, double value) {
    lines_.push_back(absl::StrFormat("  \"%s\": %.4g", name, value));
  }
  std::string Json() const { return "{\n" + absl::StrJoin(lines_, ",\n") + "\n}\n"; }

 private:
  std::vector<std::string> lines_;
};

void CompareWithEcho(const Child& echo, const Child& server, const ModelBytes& model,
                     Figures& figures) {
  const auto channel = grpc::CreateChannel(echo.address(), grpc::InsecureChannelCredentials());
  const Client client = OrFail(Client::Create({.target = server.address()}));
  figures.Add("model_mib", model.size() / kMebibyte);
  figures.Add("server_start_mib", server.Mebibytes("VmRSS:"));
  CallEcho(channel, model);
  figures.Add("batch_norms_folded", CallOptimize(client, model).batch_norms_folded());
  Timings echoes;
  Timings calls;
  for (int i = 0; i < kRounds; ++i) {
    echoes.Time([&] { CallEcho(channel, model); });
    calls.Time([&] { CallOptimize(client, model); });
  }
  figures.Add("echo_seconds", echoes.Median());
  figures.Add("optimize_seconds", calls.Median());
  figures.Add("optimize_over_echo", calls.Median() / echoes.Median());
  figures.Add("server_peak_mib", server.Mebibytes("VmHWM:"));
  figures.Add("server_peak_over_model", server.Mebibytes("VmHWM:") * kMebibyte / model.size());
  std::this_thread::sleep_for(std::chrono::seconds(3));
  figures.Add("server_idle_mib", server.Mebibytes("VmRSS:"));
}

// The callers are dealt out among `servers`.
void CallAtOnce(const std::vector<Client>& servers, const ModelBytes& model) {
  std::vector<std::jthread> callers;
  for (size_t i = 0; i < kCallers; ++i) {
    callers.emplace_back([&, i] {
      for (int j = 0; j < kCallsEach; ++j) CallOptimize(servers[i % servers.size()], model);
    });
  }
}

// Two servers share nothing but the machine, so they show what its cores can give.
void CompareWorkers(const Child& one, const Child& another, const Child& two,
                    const ModelBytes& model, Figures& figures) {
  const auto connect = [](const Child& server) {
    return OrFail(Client::Create({.target = server.address()}));
  };
  const std::vector<Client> setups[] = {
      {connect(one)}, {connect(two)}, {connect(one), connect(another)}};
  std::array<Timings, std::size(setups)> timings;
  for (int round = 0; round < kThroughputRounds; ++round) {
    for (size_t i = 0; i < timings.size(); ++i)
      timings[i].Time([&] { CallAtOnce(setups[i], model); });
  }
  auto& [one_worker, two_workers, two_servers] = timings;
  figures.Add("one_worker_calls_per_second", kCallers * kCallsEach / one_worker.Median());
  figures.Add("two_workers_calls_per_second", kCallers * kCallsEach / two_workers.Median());
  figures.Add("two_workers_over_one", one_worker.Median() / two_workers.Median());
  figures.Add("two_servers_over_one", one_worker.Median() / two_servers.Median());
}

void TimeSmallBesideLarge(const Child& server, const ModelBytes& small, const ModelBytes& large,
                          Figures& figures) {
  const Client client = OrFail(Client::Create({.target = server.address()}));
  Timings alone;
  for (int i = 0; i < kRounds; ++i) alone.Time([&] { CallOptimize(client, small); });
  std::atomic<bool> done = false;
  const std::jthread large_caller([&] {
    const Client other = OrFail(Client::Create({.target = server.address()}));
    for (int i = 0; i < kRounds; ++i) CallOptimize(other, large);
    done = true;
  });
  Timings beside;
  do {
    beside.Time([&] { CallOptimize(client, small); });
  } while (!done);
  figures.Add("small_alone_seconds", alone.Median());
  figures.Add("small_beside_large_seconds", beside.Median());
}

}  // namespace
}  // namespace graphfold

int main(int argc, char** argv) {
  using namespace graphfold;
  if (argc != 3 && argc != 5) {
    Fail("usage: grpc_benchmark SERVER_PROGRAM LARGE_MODEL [NODE_BOUND_MODEL SMALL_MODEL]");
  }
  const Child echo(ServeEcho);
  const Child one_worker = StartServer(argv[1], "1");
  const Child another_one = StartServer(argv[1], "1");
  const Child two_workers = StartServer(argv[1], "2");
  const ModelBytes large = OrFail(ReadModelFiles(argv[2]));
  Figures figures;
  CompareWithEcho(echo, two_workers, large, figures);
  if (argc == 5) {
    CompareWorkers(one_worker, another_one, two_workers, OrFail(ReadModelFiles(argv[3])), figures);
    TimeSmallBesideLarge(two_workers, OrFail(ReadModelFiles(argv[4])), large, figures);
  }
  std::cout << figures.Json();
}
