#include "client/client.h"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/log.h"
#include "server/server.h"

namespace graphfold {
namespace {

using server::Server;
using server::ServerOptions;
using ::testing::HasSubstr;

ModelBytes SmallModel() {
  return {v1::GRAPH_DEF_TEXT, {{"graph", SharedBytes(R"(
      node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
      node { name: "same" op: "Identity" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
      node { name: "y" op: "Relu" input: "same" attr { key: "T" value { type: DT_FLOAT } } })")}}};
}

std::string BytesOf(const absl::StatusOr<Optimized>& result) {
  return result.ok() ? result->model.parts.at(0).bytes.Flatten() : result.status().ToString();
}

class ClientTest : public ::testing::Test {
 protected:
  static void SetUpTestSuite() { server::SetUpLog("text", "error"); }

  static std::unique_ptr<Server> Start(ServerOptions options = {}) {
    options.listen = "127.0.0.1:0";
    options.metrics_listen = "off";
    return Server::Start(options).value();
  }

  const ModelBytes model_ = SmallModel();
  const std::string expected_ = Optimize(model_, {}).value().model.parts.at(0).bytes.Flatten();
};

TEST_F(ClientTest, GivesTheLocalBytesAndErrors) {
  const auto server = Start();
  const Client client = Client::Create({.target = server->address()}).value();
  std::vector<std::string> passes;
  const auto note = [&](const v1::Progress& step) { passes.push_back(step.pass_name()); };
  size_t up = 0;
  size_t down = 0;
  const Client::Observers observers = {[&](size_t done, size_t) { up = done; }, note,
                                       [&](size_t done, size_t) { down = done; }};
  EXPECT_EQ(BytesOf(client.Optimize(model_, {}, observers)), expected_);
  EXPECT_EQ(up, model_.size());
  EXPECT_EQ(down, expected_.size());
  EXPECT_FALSE(passes.empty());
  v1::OptimizeOptions wrong;
  wrong.add_outputs("z");
  EXPECT_EQ(client.Optimize(model_, wrong).status(), Optimize(model_, wrong).status());
  EXPECT_EQ(client.ListPasses().value().SerializeAsString(), ListPasses().SerializeAsString());
}

TEST_F(ClientTest, GivesEachCallItsOwnTags) {
  const auto server = Start();
  const Client client = Client::Create({.target = server->address(), .tags = {"first"}}).value();
  const Client tagged = client.WithTags({"second", {{"team", "ü"}}}).value();
  EXPECT_EQ(tagged.Optimize(model_, {}).value().report.request_id(), "second");
  EXPECT_EQ(client.Optimize(model_, {}).value().report.request_id(), "first");
  EXPECT_TRUE(absl::IsInvalidArgument(client.WithTags({"two\nlines"}).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(client.WithTags({.traceparent = "\n"}).status()));
}

TEST_F(ClientTest, WaitsForRoom) {
  const auto server = Start({.workers = 1, .queue_size = 0});
  const Client client = Client::Create({.target = server->address()}).value();
  std::vector<std::jthread> callers;
  for (int i = 0; i < 8; ++i) {
    callers.emplace_back([&] { EXPECT_EQ(BytesOf(client.Optimize(model_, {})), expected_); });
  }
}

TEST_F(ClientTest, DoesNotRetryAModelThatIsTooLarge) {
  const auto server = Start({.max_model_size = 10});
  const Client client = Client::Create({.target = server->address()}).value();
  EXPECT_THAT(BytesOf(client.Optimize(model_, {})), HasSubstr("this server takes 10 at most"));
}

TEST_F(ClientTest, OutlivesAReplicaThatIsCutOffAndOneThatDrains) {
  std::unique_ptr<Server> replicas[] = {Start(), Start(), Start()};
  const std::string target = absl::StrCat("ipv4:", replicas[0]->address(), ",",
                                          replicas[1]->address(), ",", replicas[2]->address());
  const Client client = Client::Create({.target = target}).value();
  std::atomic<int> calls = 0;
  std::vector<std::jthread> callers;
  for (int i = 0; i < 6; ++i) {
    callers.emplace_back([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++calls) {
        EXPECT_EQ(BytesOf(client.Optimize(model_, {})), expected_);
      }
    });
  }
  const auto let_calls_pass = [&] {
    for (const int enough = calls + 100; calls < enough;) std::this_thread::yield();
  };
  let_calls_pass();
  replicas[0].reset();
  let_calls_pass();
  replicas[1]->Drain();
  let_calls_pass();
}

TEST_F(ClientTest, NamesAServerThatIsGone) {
  const std::string address = Start()->address();
  const Client client =
      Client::Create({.target = address, .timeout = std::chrono::milliseconds(500)}).value();
  const absl::Status status = client.ListPasses().status();
  EXPECT_TRUE(absl::IsUnavailable(status)) << status;
  EXPECT_THAT(status.ToString(), HasSubstr("cannot reach '" + address));
}

}  // namespace
}  // namespace graphfold
