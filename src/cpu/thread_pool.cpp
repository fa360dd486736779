#include "cpu/thread_pool.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <chrono>

namespace clove::cpu {

// It yields now and then, in case there are more threads than cores.
template <typename Done>
void ThreadPool::Counter::await(Done done) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kSpin(1);
  const Clock::time_point start = Clock::now();
  for (uint32_t turn = 1; !done(value.load()); ++turn) {
    hwy::Pause();
    if (turn % 256 != 0) continue;
    std::this_thread::yield();
    if (Clock::now() - start < kSpin) continue;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, [&] { return done(value.load()); });
    --sleepers_;
    return;
  }
}

void ThreadPool::Counter::wake() {
  if (sleepers_ == 0) return;
  const std::scoped_lock lock(mutex_);
  changed_.notify_all();
}

ThreadPool::~ThreadPool() {
  unclaimed_.value = -1;
  unclaimed_.wake();
  for (std::thread& worker : workers_) worker.join();  // Android's NDK 27 has no std::jthread
}

void ThreadPool::work(uint32_t thread) {
  for (int32_t left = unclaimed_.value.load(); left > 0;) {
    const int32_t share = std::max(left / static_cast<int32_t>(4 * threads_), 1);
    if (!unclaimed_.value.compare_exchange_weak(left, left - share)) continue;
    for (int32_t i = 0; i < share; ++i) job_.call(job_.task, job_.count - left + i, thread);
    if (unfinished_.value.fetch_sub(share) == share) unfinished_.wake();
    left = unclaimed_.value.load();
  }
}

void ThreadPool::serve(uint32_t thread) {
  while (unclaimed_.value >= 0) {
    work(thread);
    unclaimed_.await([](int32_t left) { return left != 0; });
  }
}

void ThreadPool::post(const Job& job) {
  if (job.count == 1) return job.call(job.task, 0, 0);
  while (workers_.size() + 1 < threads_) workers_.emplace_back(&ThreadPool::serve, this, workers_.size() + 1);
  job_ = job;
  unfinished_.value = job.count;
  unclaimed_.value = job.count;
  unclaimed_.wake();
  work(0);
  unfinished_.await([](int32_t left) { return left == 0; });
}

}  // namespace clove::cpu
