// The results of `clove bench`, as Markdown, CSV or JSON lines.
#pragma once

#include <string>
#include <vector>

#include "steps/backend.h"

namespace clove::app {

struct BenchResult {
  std::string model;
  std::string device;
  std::string features;
  std::string key_type;
  std::string value_type;
  std::string drafts;
  uint32_t micro_batch = 0;
  int prompt = 0;
  int generated = 0;
  int depth = 0;
  uint64_t device_bytes = 0;
  std::vector<double> seconds;           // of each repetition
  std::vector<steps::StepTime> profile;  // over all repetitions
};

// Prints each result at once. Step times are part of a JSON line, and otherwise go to standard error.
class BenchReport {
 public:
  explicit BenchReport(std::string format) : format_(std::move(format)) {}
  void print(const BenchResult& result);

 private:
  std::string format_;
  bool has_header_ = false;
};

}  // namespace clove::app
