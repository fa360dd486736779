#pragma once

#include <chrono>

namespace clove {

class Clock {
 public:
  // The seconds since it was made or last asked.
  double lap() {
    const auto start = start_;
    start_ = std::chrono::steady_clock::now();
    return std::chrono::duration<double>(start_ - start).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace clove
