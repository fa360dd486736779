// Finds out whether a step's programs are right, once for each combination of them.
#pragma once

#include "opencl/trial.h"

namespace clove::opencl {

struct Checked {
  Verdict verdict;
  bool is_new = false;  // as against remembered
};

class SelfCheck {
 public:
  explicit SelfCheck(KernelStore& store) : store_(store) {}

  // An Error if the device is lost over it.
  Checked check(const Subject& subject);

 private:
  Verdict run_trial(const Subject& subject, const std::string& key);

  KernelStore& store_;
  std::map<std::string, Verdict> verdicts_;
};

}  // namespace clove::opencl
