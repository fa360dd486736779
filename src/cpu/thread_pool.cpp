#include "cpu/thread_pool.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <chrono>

namespace clove::cpu {
namespace {

// Waits until `done` holds of the counter. It yields now and then, in case there are more threads than cores.
template <typename Done>
void await(const std::atomic<int32_t>& counter, Done done) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kSpin(1);
  const Clock::time_point start = Clock::now();
  for (uint32_t turn = 1;; ++turn) {
    const int32_t value = counter.load();
    if (done(value)) return;
    hwy::Pause();
    if (turn % 256 != 0) continue;
    std::this_thread::yield();
    if (Clock::now() - start > kSpin) counter.wait(value);
  }
}

}  // namespace

ThreadPool::~ThreadPool() {
  unclaimed_ = -1;
  unclaimed_.notify_all();
  for (std::thread& worker : workers_) worker.join();  // Android's NDK 27 has no std::jthread
}

void ThreadPool::work(uint32_t thread) {
  for (int32_t left = unclaimed_.load(); left > 0;) {
    const int32_t share = std::max(left / static_cast<int32_t>(4 * threads_), 1);
    if (!unclaimed_.compare_exchange_weak(left, left - share)) continue;
    for (int32_t i = 0; i < share; ++i) job_.call(job_.task, job_.count - left + i, thread);
    if (unfinished_.fetch_sub(share) == share) unfinished_.notify_one();
    left = unclaimed_.load();
  }
}

void ThreadPool::serve(uint32_t thread) {
  while (unclaimed_ >= 0) {
    work(thread);
    await(unclaimed_, [](int32_t left) { return left != 0; });
  }
}

void ThreadPool::post(const Job& job) {
  if (job.count == 1) return job.call(job.task, 0, 0);
  while (workers_.size() + 1 < threads_) workers_.emplace_back(&ThreadPool::serve, this, workers_.size() + 1);
  job_ = job;
  unfinished_ = job.count;
  unclaimed_ = job.count;
  unclaimed_.notify_all();
  work(0);
  await(unfinished_, [](int32_t left) { return left == 0; });
}

}  // namespace clove::cpu
