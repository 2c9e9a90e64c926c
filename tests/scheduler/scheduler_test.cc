#include <gmock/gmock.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <latch>
#include <string>
#include <thread>
#include <vector>

#include "server/scheduler/admission.h"
#include "server/scheduler/upload_memory.h"
#include "server/scheduler/worker_pool.h"

namespace graphfold::server {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using Reservation = std::unique_ptr<Admission::Reservation>;

constexpr Capacity kCapacity = {
    .requests = 3, .memory = 1000, .largest_model = 800, .budget_factor = 3, .budget_base = 10};

Reservation Admitted(Admission& admission, size_t bytes, const char* caller = "a") {
  return std::get<Reservation>(admission.Admit({caller, bytes}));
}
Rejection Refused(Admission& admission, size_t bytes, const char* caller = "a") {
  return std::get<Rejection>(admission.Admit({caller, bytes}));
}

TEST(Admission, ReservesAMultipleOfTheModelUntilThePlaceIsGivenBack) {
  Admission admission(kCapacity);
  Reservation first = Admitted(admission, 300);
  EXPECT_EQ(first->reserved_bytes(), 910);
  EXPECT_EQ(Refused(admission, 27, "b"), Rejection::kMemoryFull);
  const Reservation second = Admitted(admission, 26, "b");
  EXPECT_EQ(admission.load().model_bytes, 326);
  first.reset();
  EXPECT_EQ(admission.load().reserved_bytes, 88);
  EXPECT_NE(Admitted(admission, 300), nullptr);
}

TEST(Admission, GivesAllMemoryToAModelWhoseMultipleExceedsIt) {
  Admission admission(kCapacity);
  EXPECT_EQ(Admitted(admission, 800)->reserved_bytes(), 1000);
}

TEST(Admission, ExtendsAPlaceIntoMemoryThatOthersDoNotHold) {
  Admission admission(kCapacity);
  Reservation first = Admitted(admission, 30);
  const Reservation second = Admitted(admission, 30);
  EXPECT_FALSE(second->Extend(801));
  EXPECT_TRUE(second->Extend(800));
  EXPECT_EQ(Refused(admission, 0), Rejection::kMemoryFull);
  first.reset();
  EXPECT_TRUE(second->Extend(SIZE_MAX));
  EXPECT_EQ(admission.load().reserved_bytes, 1000);
}

TEST(UploadMemory, KeepsOneBlockForTheNextUploadUntilItIsStale) {
  constexpr size_t kSize = size_t{5} << 20;
  UploadMemory memory;
  *memory.Allocate(kSize) = 'a';
  memory.DropStaleSpare();
  {
    const std::shared_ptr<char> grown = memory.Allocate(2 * kSize);
    grown.get()[2 * kSize - 1] = 'b';
    EXPECT_EQ(*grown, 'a');
    EXPECT_EQ(*memory.Allocate(kSize), 0);
  }
  memory.DropStaleSpare();
  memory.DropStaleSpare();
  EXPECT_EQ(*memory.Allocate(kSize), 0);
}

TEST(Admission, RefusesForGoodWhatCouldNeverFit) {
  Admission admission(kCapacity);
  EXPECT_EQ(Refused(admission, 801), Rejection::kTooLarge);
  EXPECT_EQ(Refused(admission, SIZE_MAX), Rejection::kTooLarge);
  Admission small({.requests = 1, .memory = 100, .largest_model = 800, .budget_base = 10});
  EXPECT_EQ(Refused(small, 91), Rejection::kTooLarge);
}

TEST(Admission, CountsPlaces) {
  Admission admission(kCapacity);
  const Reservation reservations[] = {Admitted(admission, 0), Admitted(admission, 0),
                                      Admitted(admission, 0)};
  EXPECT_EQ(Refused(admission, 0), Rejection::kQueueFull);
}

TEST(Admission, DrainsOnceClosed) {
  Admission admission(kCapacity);
  Reservation reservation = Admitted(admission, 1);
  admission.Close();
  EXPECT_EQ(Refused(admission, 1), Rejection::kDraining);
  EXPECT_FALSE(admission.WaitUntilEmpty(Admission::Clock::now()));
  const std::jthread leaver([&] { reservation.reset(); });
  EXPECT_TRUE(admission.WaitUntilEmpty(Admission::Clock::now() + std::chrono::minutes(1)));
}

TEST(WorkerPool, RunsJobsInOrderAndSkipsOneThatWasWithdrawn) {
  std::vector<int> ran;
  std::latch started(1);
  std::latch go(1);
  {
    WorkerPool pool(1);
    const WorkerPool::JobId running = pool.Submit("a", [&] {
      started.count_down();
      go.wait();
    });
    started.wait();
    pool.Submit("a", [&] { ran.push_back(1); });
    const WorkerPool::JobId queued = pool.Submit("a", [&] { ran.push_back(2); });
    pool.Submit("a", [&] { ran.push_back(3); });
    EXPECT_FALSE(pool.Withdraw(running));
    EXPECT_TRUE(pool.Withdraw(queued));
    EXPECT_EQ(pool.load().queued, 2);
    EXPECT_EQ(pool.load().busy, 1);
    go.count_down();
  }
  EXPECT_THAT(ran, ElementsAre(1, 3));
}

TEST(WorkerPool, IdleWorkersHelpWithALoop) {
  WorkerPool pool(2);
  // No task ends before all three run at once.
  std::latch together(3);
  std::vector<std::thread::id> threads(3);
  pool.ParallelFor(3, [&](size_t i) {
    threads[i] = std::this_thread::get_id();
    together.arrive_and_wait();
  });
  EXPECT_EQ(std::count(threads.begin(), threads.end(), std::this_thread::get_id()), 1);
}

TEST(WorkerPool, AHelperLeavesALoopForANewJob) {
  std::latch both_in_the_loop(2);
  std::latch job_done(1);
  std::atomic<size_t> tasks_begun = 0;
  size_t begun_before_the_job = 0;
  WorkerPool pool(1);
  const std::thread::id caller = std::this_thread::get_id();
  pool.ParallelFor(100, [&](size_t) {
    if (++tasks_begun > 2) return;
    both_in_the_loop.arrive_and_wait();
    if (std::this_thread::get_id() == caller) return job_done.wait();
    pool.Submit("a", [&] {
      begun_before_the_job = tasks_begun;
      job_done.count_down();
    });
  });
  EXPECT_EQ(begun_before_the_job, 2);
  EXPECT_EQ(tasks_begun, 100);
}

TEST(WorkerPool, ALoopRethrowsOnceItsOtherTasksAreDone) {
  WorkerPool pool(2);
  std::atomic<int> done = 0;
  const auto task = [&](size_t i) {
    if (i == 3) throw std::bad_alloc();
    ++done;
  };
  EXPECT_THROW(pool.ParallelFor(50, task), std::bad_alloc);
  EXPECT_EQ(done, 49);
}

// What the server does, from many threads at once. It is meant for ThreadSanitizer too.
TEST(Scheduler, KeepsItsAccountsUnderContention) {
  Admission admission(kCapacity);
  UploadMemory uploads;
  std::atomic<int> submitted = 0;
  std::atomic<int> ended = 0;
  {
    WorkerPool pool(3);
    const auto job = [&] {
      std::vector<int> visits(8);
      pool.ParallelFor(visits.size(), [&](size_t i) { ++visits[i]; });
      EXPECT_THAT(visits, Each(1));
      EXPECT_LE(admission.load().reserved_bytes, kCapacity.memory);
      EXPECT_LE(pool.load().queued, 2 * kCapacity.requests);
      ++ended;
    };
    const auto call = [&](const std::string& caller) {
      for (size_t i = 0; i < 200;) {
        auto verdict = admission.Admit({caller, i});
        if (!std::holds_alternative<Reservation>(verdict)) {
          std::this_thread::yield();
          continue;
        }
        const std::shared_ptr reservation = std::move(std::get<Reservation>(verdict));
        const WorkerPool::JobId id =
            pool.Submit(caller, [reservation, job, block = uploads.Allocate(i << 14)] {
              reservation->Extend(50);
              job();
            });
        uploads.DropStaleSpare();
        ++submitted;
        if (i++ % 3 == 0 && pool.Withdraw(id)) ++ended;
      }
    };
    std::vector<std::jthread> callers;
    for (int i = 0; i < 6; ++i) callers.emplace_back(call, std::to_string(i % 3));
    callers.clear();
    EXPECT_TRUE(admission.WaitUntilEmpty(Admission::Clock::now() + std::chrono::minutes(1)));
  }
  EXPECT_EQ(submitted, 1200);
  EXPECT_EQ(ended, 1200);
  EXPECT_EQ(admission.load().reserved_bytes, 0);
}

}  // namespace
}  // namespace graphfold::server
