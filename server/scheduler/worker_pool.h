#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace graphfold::server {

// A fixed set of threads that callers share. A free worker goes to the caller with the fewest jobs
// running, and callers that are level take turns. One caller's jobs start in the order submitted.
// Admission is what bounds the queue. Thread-safe.
class WorkerPool {
 public:
  using JobId = uint64_t;

  struct Load {
    size_t queued = 0;
    // Workers that are running a job.
    size_t busy = 0;
  };

  explicit WorkerPool(size_t workers);
  // Runs the jobs that are left.
  ~WorkerPool();

  // `job` must not throw.
  JobId Submit(const std::string& caller, std::function<void()> job);
  // Drops the job if it has not started, and says whether it did.
  bool Withdraw(JobId id);

  // Calls `task(0)` to `task(count - 1)` on this thread and on idle workers, and
  // rethrows what one of them threw. A worker helps for one call at a time, and
  // takes a queued job first.
  void ParallelFor(size_t count, const std::function<void(size_t)>& task);

  Load load() const;

 private:
  struct Loop;
  struct CallerJobs {
    std::string caller;
    std::map<JobId, std::function<void()>> queued;
    size_t running = 0;
  };

  void Work();
  void RunNextJob(std::unique_lock<std::mutex>& lock);
  void DropIdleCallers();
  void RunNextTask(Loop& loop, std::unique_lock<std::mutex>& lock);

  mutable std::mutex mutex_;
  std::condition_variable work_arrived_;
  // The callers with a job, in the order of their turns.
  std::list<CallerJobs> callers_;
  // These are the loops that still have a task that no thread has taken.
  std::vector<Loop*> loops_;
  JobId next_id_ = 0;
  Load load_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace graphfold::server
