#include "cpu/thread_pool.h"

#include <gmock/gmock.h>

#include <chrono>

namespace clove::test {
namespace {

TEST(ThreadPool, RunsEachTaskOnceWhetherItsThreadsSpinOrSleep) {
  cpu::ThreadPool pool(5);
  for (size_t job = 0; job < 2000; ++job) {
    if (job % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    std::vector<int> runs(job % 67);
    pool.run(runs.size(), [&](uint32_t index, uint32_t thread) { runs.at(index) += thread < 5 ? 1 : 2; });
    ASSERT_THAT(runs, testing::Each(1));
  }
}

TEST(ThreadPool, EndsWhileItsThreadsFallAsleep) {
  for (int microseconds = 900; microseconds < 1300; ++microseconds) {
    cpu::ThreadPool pool(4);
    std::atomic<int> done = 0;
    pool.run(8, [&](uint32_t /*index*/, uint32_t /*thread*/) { ++done; });
    ASSERT_EQ(done, 8);
    const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds(microseconds);
    while (std::chrono::steady_clock::now() < end) std::this_thread::yield();  // a sleep is too coarse
  }
}

TEST(ThreadPool, OthersTakeOverFromAThreadThatIsHeldUp) {
  constexpr int kTasks = 800;
  cpu::ThreadPool pool(2);
  std::atomic<int> done = 0;
  pool.run(kTasks, [&](uint32_t index, uint32_t /*thread*/) {
    while (index == 0 && done < kTasks * 7 / 8) std::this_thread::yield();
    ++done;
  });
  EXPECT_EQ(done, kTasks);
}

}  // namespace
}  // namespace clove::test
