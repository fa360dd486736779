#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace clove {

void parallel_for(size_t count, size_t most_threads, const std::function<void(size_t)>& task,
                  const Progress& progress) {
  std::atomic<size_t> next = 0;
  const auto work = [&](const Progress& report) {
    try {
      for (size_t index = next++; index < count; index = next++) {
        report(index, count);
        task(index);
      }
    } catch (...) {
      next = count;
      throw;
    }
  };
  const size_t threads = std::min({count, most_threads, size_t{std::thread::hardware_concurrency()}});
  std::vector<std::future<void>> others;
  for (size_t i = 1; i < threads; ++i) others.push_back(std::async(std::launch::async, work, ignore_progress));
  work(progress);
  for (std::future<void>& other : others) other.get();
  progress(count, count);
}

}  // namespace clove
