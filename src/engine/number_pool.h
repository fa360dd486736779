#pragma once

#include <cstddef>
#include <cstdint>
#include <set>

namespace clove::engine {

// Hands out the lowest number that is not in use, so that what they index grows no further than it must.
class NumberPool {
 public:
  uint32_t take() { return free_.empty() ? end_++ : free_.extract(free_.begin()).value(); }
  void give_back(uint32_t number) { free_.insert(number); }
  [[nodiscard]] size_t in_use() const { return end_ - free_.size(); }

 private:
  std::set<uint32_t> free_;
  uint32_t end_ = 0;
};

}  // namespace clove::engine
