#include "server/scheduler/worker_pool.h"

#include <pthread.h>

#include <algorithm>
#include <exception>
#include <utility>

namespace graphfold::server {

struct WorkerPool::Loop {
  const std::function<void(size_t)>& task;
  size_t count;
  size_t taken = 0;
  size_t done = 0;
  std::exception_ptr thrown;
  std::condition_variable finished;
};

WorkerPool::WorkerPool(size_t workers) {
  for (size_t i = 0; i < workers; ++i) threads_.emplace_back([this] { Work(); });
}

WorkerPool::~WorkerPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  work_arrived_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

WorkerPool::JobId WorkerPool::Submit(const std::string& caller, std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  auto jobs = std::ranges::find(callers_, caller, &CallerJobs::caller);
  if (jobs == callers_.end()) jobs = callers_.insert(jobs, CallerJobs{caller});
  jobs->queued.emplace(next_id_, std::move(job));
  ++load_.queued;
  work_arrived_.notify_one();
  return next_id_++;
}

bool WorkerPool::Withdraw(JobId id) {
  // It is declared first, so that it is destroyed without the lock.
  std::function<void()> job;
  const std::lock_guard lock(mutex_);
  const auto jobs = std::ranges::find_if(
      callers_, [id](const CallerJobs& each) { return each.queued.contains(id); });
  if (jobs == callers_.end()) return false;
  job = std::move(jobs->queued.extract(id).mapped());
  --load_.queued;
  DropIdleCallers();
  return true;
}

void WorkerPool::ParallelFor(size_t count, const std::function<void(size_t)>& task) {
  if (count == 0) return;
  Loop loop{.task = task, .count = count};
  std::unique_lock lock(mutex_);
  loops_.push_back(&loop);
  for (size_t i = 1; i < count && i <= threads_.size(); ++i) work_arrived_.notify_one();
  while (loop.taken < count) RunNextTask(loop, lock);
  loop.finished.wait(lock, [&] { return loop.done == count; });
  if (loop.thrown) std::rethrow_exception(loop.thrown);
}

WorkerPool::Load WorkerPool::load() const {
  const std::lock_guard lock(mutex_);
  return load_;
}

void WorkerPool::Work() {
  pthread_setname_np(pthread_self(), "worker");
  std::unique_lock lock(mutex_);
  while (true) {
    if (load_.queued > 0) {
      RunNextJob(lock);
    } else if (!loops_.empty()) {
      RunNextTask(*loops_.front(), lock);
    } else if (stopping_) {
      return;
    } else {
      work_arrived_.wait(lock);
    }
  }
}

void WorkerPool::RunNextJob(std::unique_lock<std::mutex>& lock) {
  const auto jobs = std::ranges::min_element(callers_, {}, [](const CallerJobs& each) {
    return std::pair(each.queued.empty(), each.running);
  });
  std::function<void()> job = std::move(jobs->queued.extract(jobs->queued.begin()).mapped());
  --load_.queued;
  ++load_.busy;
  ++jobs->running;
  lock.unlock();
  job();
  job = nullptr;
  lock.lock();
  --load_.busy;
  --jobs->running;
  // A turn ends with its job, so that callers who came meanwhile go first.
  callers_.splice(callers_.end(), callers_, jobs);
  DropIdleCallers();
}

void WorkerPool::DropIdleCallers() {
  callers_.remove_if(
      [](const CallerJobs& each) { return each.queued.empty() && each.running == 0; });
}

void WorkerPool::RunNextTask(Loop& loop, std::unique_lock<std::mutex>& lock) {
  const size_t index = loop.taken++;
  if (loop.taken == loop.count) std::erase(loops_, &loop);
  lock.unlock();
  std::exception_ptr thrown;
  try {
    loop.task(index);
  } catch (...) {
    thrown = std::current_exception();
  }
  lock.lock();
  if (thrown) loop.thrown = std::move(thrown);
  if (++loop.done == loop.count) loop.finished.notify_one();
}

}  // namespace graphfold::server
