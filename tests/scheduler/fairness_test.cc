#include <gmock/gmock.h>

#include <chrono>
#include <deque>
#include <latch>
#include <string>

#include "server/scheduler/admission.h"
#include "server/scheduler/worker_pool.h"

namespace graphfold::server {
namespace {

using Reservation = std::unique_ptr<Admission::Reservation>;
using Reservations = std::deque<Reservation>;

// The headroom is 110 bytes, and a request reserves 10 more than its model.
constexpr Capacity kMemory = {
    .requests = 100, .memory = 1600, .largest_model = 1590, .budget_base = 10};
constexpr Capacity kPlaces = {.requests = 6, .memory = 1600, .largest_model = 1590};

// Null if it is refused.
Reservation Ask(Admission& admission, const std::string& caller, size_t bytes,
                Admission::Clock::time_point now = {}) {
  auto verdict = admission.Admit({caller, bytes}, now);
  auto* reservation = std::get_if<Reservation>(&verdict);
  return reservation == nullptr ? nullptr : std::move(*reservation);
}

// Asks until it is refused.
void Fill(Admission& admission, const std::string& caller, size_t bytes, Reservations& held) {
  while (Reservation reservation = Ask(admission, caller, bytes)) {
    held.push_back(std::move(reservation));
  }
}

TEST(FairAdmission, ACallerAloneTakesEveryPlaceAndThenGivesUpHalf) {
  Admission admission(kPlaces);
  Reservations first;
  Reservations second;
  Fill(admission, "first", 1, first);
  EXPECT_EQ(first.size(), 6);
  Fill(admission, "second", 1, second);
  EXPECT_EQ(second.size(), 3);
  for (int i = 0; i < 10; ++i) {
    first.pop_front();
    Fill(admission, "first", 1, first);
    Fill(admission, "second", 1, second);
  }
  EXPECT_EQ(first.size(), 3);
  EXPECT_EQ(second.size(), 3);
}

TEST(FairAdmission, PlacesOnTopAreBoundedHoweverManyCallersCome) {
  Admission admission(kPlaces);
  Reservations held;
  for (int caller = 0; caller < 100; ++caller) Fill(admission, std::to_string(caller), 1, held);
  EXPECT_EQ(held.size(), 12);
}

TEST(FairAdmission, ACallerThatHoldsMuchLeavesMemoryForSmallCalls) {
  Admission admission(kMemory);
  Reservations greedy;
  Fill(admission, "greedy", 190, greedy);
  EXPECT_EQ(greedy.size(), 7);
  EXPECT_EQ(Ask(admission, "greedy", 190), nullptr);
  Reservations small;
  Fill(admission, "small", 40, small);
  EXPECT_EQ(small.size(), 2);
}

// The others never let the server fall empty by themselves.
TEST(FairAdmission, ALargeModelGetsItsTurn) {
  for (const size_t bytes : {900, 1500, 1590}) {
    for (const char* other : {"other", "large"}) {
      Admission admission(kMemory);
      Reservations held;
      Fill(admission, other, 90, held);
      EXPECT_EQ(Ask(admission, "large", bytes), nullptr);
      int turns = 0;
      for (; turns < 100 && Ask(admission, "large", bytes) == nullptr; ++turns) {
        if (!held.empty()) held.pop_front();
        Fill(admission, other, 90, held);
        Fill(admission, "newcomer" + std::to_string(turns), 5, held);
      }
      EXPECT_LT(turns, 100) << bytes << " bytes beside " << other;
    }
  }
}

TEST(FairAdmission, ModelsThatNeedTheWholeServerTakeTurnsWithSmallOnes) {
  Admission admission(kMemory);
  Reservation running = Ask(admission, "large", 1590);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(Ask(admission, "small", 1), nullptr);
  running.reset();
  EXPECT_EQ(Ask(admission, "large", 1590), nullptr);
  EXPECT_NE(Ask(admission, "small", 1), nullptr);
  EXPECT_NE(Ask(admission, "large", 1590), nullptr);
}

TEST(FairAdmission, MemoryIsKeptOnlyForARequestThatKeepsComingBack) {
  Admission admission(kMemory);
  const Reservation running = Ask(admission, "small", 1);
  EXPECT_EQ(Ask(admission, "large", 1590), nullptr);
  EXPECT_NE(Ask(admission, "small", 1), nullptr);
  EXPECT_EQ(Ask(admission, "large", 1590), nullptr);
  EXPECT_EQ(Ask(admission, "small", 1), nullptr);
  const auto much_later = Admission::Clock::time_point() + std::chrono::seconds(10);
  EXPECT_NE(Ask(admission, "small", 1, much_later), nullptr);
}

TEST(FairAdmission, ARetryIsGivenWhatItsGraphTurnedOutToNeed) {
  Admission admission(kMemory);
  Reservations others;
  Fill(admission, "other", 90, others);
  EXPECT_FALSE(Ask(admission, "nodes", 10)->Extend(500));
  others.clear();
  const Reservation retry = Ask(admission, "nodes", 10);
  EXPECT_EQ(retry->reserved_bytes(), 20);
  Fill(admission, "other", 90, others);
  EXPECT_TRUE(retry->Extend(1000));
}

TEST(FairAdmission, AnExpectedExtensionCountsAtAdmission) {
  Admission admission(kMemory);
  const Applicant applicant = {.caller = "greedy", .model_bytes = 10, .extension = 780};
  const Reservation first = std::get<Reservation>(admission.Admit(applicant));
  EXPECT_EQ(std::get<Rejection>(admission.Admit(applicant)), Rejection::kMemoryFull);
  EXPECT_TRUE(first->Extend(780));
  EXPECT_EQ(admission.load().reserved_bytes, 800);
}

// The letters of `callers` are submitted in that order, while one job of 'g' runs on the only
// worker.
std::string OrderOfJobs(const std::string& callers) {
  std::string order;
  std::latch started(1);
  std::latch go(1);
  {
    WorkerPool pool(1);
    pool.Submit("g", [&] {
      started.count_down();
      go.wait();
    });
    started.wait();
    for (const char caller : callers) pool.Submit({caller}, [&order, caller] { order += caller; });
    go.count_down();
  }
  return order;
}

TEST(FairWorkers, CallersTakeTurns) {
  EXPECT_EQ(OrderOfJobs("gggs"), "sggg");
  EXPECT_EQ(OrderOfJobs("gggaaab"), "abgagag");
}

TEST(FairWorkers, AFreeWorkerGoesToTheCallerWithTheFewestRunning) {
  std::string order;
  std::latch started(2);
  std::latch end_short(1);
  std::latch both_ran(2);
  WorkerPool pool(2);
  pool.Submit("long", [&] {
    started.count_down();
    both_ran.wait();
  });
  pool.Submit("short", [&] {
    started.count_down();
    end_short.wait();
  });
  started.wait();
  for (const std::string caller : {"long", "short"}) {
    pool.Submit(caller, [&, caller] {
      order += caller + " ";
      both_ran.count_down();
    });
  }
  end_short.count_down();
  both_ran.wait();
  EXPECT_EQ(order, "short long ");
}

}  // namespace
}  // namespace graphfold::server
