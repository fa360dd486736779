#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace clove::cpu {

// Threads claim shrinking shares of a job, so a slow core holds up only its last few tasks, and one that has not woken
// holds up none. They spin between the steps of a token, and sleep after that.
class ThreadPool {
 public:
  explicit ThreadPool(uint32_t threads) : threads_(threads) {}
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  [[nodiscard]] uint32_t threads() const { return threads_; }

  // Runs task(index, thread) for each index below `count`, and waits. The caller is thread zero. Tasks must not throw.
  template <typename Task>
  void run(size_t count, const Task& task) {
    post({static_cast<int32_t>(count), &task,
          [](const void* own, uint32_t index, uint32_t thread) { (*static_cast<const Task*>(own))(index, thread); }});
  }

 private:
  struct Job {
    int32_t count = 0;
    const void* task = nullptr;
    void (*call)(const void* task, uint32_t index, uint32_t thread) = nullptr;
  };

  // Not std::atomic::wait, which has been seen to lose wake-ups with MinGW.
  class alignas(64) Counter {
   public:
    // Spins, and then sleeps, until `done` holds of the value.
    template <typename Done>
    void await(Done done);

    // Call it after a change that others may await.
    void wake();

    std::atomic<int32_t> value = 0;

   private:
    std::atomic<int32_t> sleepers_ = 0;
    std::mutex mutex_;
    std::condition_variable changed_;
  };

  void post(const Job& job);
  void work(uint32_t thread);
  void serve(uint32_t thread);

  uint32_t threads_;
  Job job_;            // read only by who holds a claim
  Counter unclaimed_;  // below zero to stop
  Counter unfinished_;
  std::vector<std::thread> workers_;  // started by the first job
};

}  // namespace clove::cpu
