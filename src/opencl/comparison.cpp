#include "opencl/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace clove::opencl {

std::optional<uint32_t> find_not_finite(const Readout& readout) {
  for (const std::vector<Reading>& form : readout.forms) {
    const auto found = std::ranges::find_if(form, [](const Reading& own) { return !std::isfinite(own.value); });
    if (found != form.end()) return (found - form.begin()) % readout.width;
  }
  return {};
}

Verdict compare(const Readout& readout, std::span<const Sample> samples, double tolerance) {
  const auto count = static_cast<double>(samples.size());
  double usual = 1e-30;  // for normal values their root mean square, but moved less by a few large ones
  for (const Sample& sample : samples) usual += 1.25 * std::abs(sample.expected) / count;
  if (!std::isfinite(usual)) return {.conclusive = false};
  if (find_not_finite(readout)) return {"leave values that are unwritten or not finite"};

  Verdict verdict;
  double worst = 0;
  for (const std::vector<Reading>& form : readout.forms) {
    double squares = 0;
    for (const Sample& sample : samples) {
      const Reading& got = form.at(size_t{sample.column} * readout.width + sample.index);
      const double miss = std::max(std::abs(got.value - sample.expected) - got.slack, 0.0);
      const double error = miss / std::max({usual, sample.size, std::abs(sample.expected)});
      squares += error * error;
      worst = std::max(worst, error);
    }
    verdict.error = std::max(verdict.error, std::sqrt(squares / count));
  }
  if (!(verdict.error <= tolerance && worst <= 6 * tolerance)) {
    verdict.fault = fmt::format("give values that are up to {:.0f}% off", 100 * worst);
  } else if (!readout.headers_agree) {
    verdict.fault = "give sums that do not fit their values";
  }
  return verdict;
}

}  // namespace clove::opencl
