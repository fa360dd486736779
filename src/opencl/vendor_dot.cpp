#include "opencl/vendor_dot.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "opencl/plan.h"

namespace clove::opencl {
namespace {

using Case = std::array<uint32_t, 4>;  // weights, codes and a sum; it comes back as two sums

uint32_t plain_dot(uint32_t weights, const Case& given) {
  uint32_t sum = given[2];
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<int8_t>(weights >> shift) * static_cast<int8_t>(given[1] >> shift);
  return sum;
}

bool gives_right_sums(const Options& options) {
  std::array<Case, kSmallestGroup> cases{};
  std::mt19937 random;
  for (Case& given : cases)
    given = {static_cast<uint32_t>(random()), static_cast<uint32_t>(random()), static_cast<uint16_t>(random())};

  Device device(options.profile, false);
  Programs programs(device, options.cache_folder, options.log);
  Buffer buffer(device, "a trial");
  buffer.assign<Case>(cases);
  const Launch trial = {"trial", {"try_dot4", kSmallestGroup}, {&buffer}, [](const BatchShape&) {
                          return Grid{1, 1, 1};
                        }};
  Plan({trial}, programs, ignore_progress).enqueue(device, {}, 1, nullptr);
  std::array<Case, kSmallestGroup> sums{};
  buffer.read(0, sums.data(), sizeof sums);
  return std::ranges::equal(cases, sums, [](const Case& given, const Case& got) {
    return got[0] == plain_dot(given[0], given) && got[1] == plain_dot(given[0] & 0x7F7F7F7FU, given);
  });
}

}  // namespace

Dot working_dot(const Options& options) {
  const Dot dot = options.profile.capabilities.dot;
  if (dot != Dot::arm && dot != Dot::qualcomm && dot != Dot::amd) return dot;
  try {
    if (gives_right_sums(options)) return dot;
    options.log(LogLevel::notice, "the driver's int8 dot product gives wrong sums: using the slower plain form");
  } catch (const Error& error) {
    options.log(LogLevel::detail, fmt::format("no int8 dot product: {}", error.what()));
  }
  return Dot::plain;
}

}  // namespace clove::opencl
