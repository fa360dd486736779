#include "opencl/quirks.h"

#include <fmt/core.h>

#include <array>

namespace clove::opencl {
namespace {

struct Mark {
  std::string_view text;
  std::string_view vendor;
  std::string_view architecture;
};

// The first that is found counts. Some Adreno drivers name the chip only in their version, and some not at all.
constexpr auto kMarks = std::to_array<Mark>({
    {"Adreno(TM) 6", "adreno", "adreno-6"},
    {"Adreno(TM) 7", "adreno", "adreno-7"},
    {"Adreno(TM) 8", "adreno", "adreno-8"},
    {"Adreno(TM) X", "adreno", "adreno-x"},
    {"Adreno", "adreno"},
    {"QUALCOMM", "adreno"},
    {"Mali-T", "mali", "mali-midgard"},
    {"Mali", "mali"},
    {"Immortalis", "mali"},
    {"Intel", "intel"},
    {"gfx9", "amd", "amd-gcn"},
    {"Advanced Micro Devices", "amd"},
    {"AMD", "amd"},
    {"NVIDIA", "nvidia"},
});

}  // namespace

Family identify(std::string_view name, std::string_view vendor, std::string_view version) {
  const std::string all = fmt::format("{}\n{}\n{}", name, vendor, version);
  for (const Mark& mark : kMarks) {
    if (all.contains(mark.text)) return {std::string(mark.vendor), std::string(mark.architecture)};
  }
  return {};
}

}  // namespace clove::opencl
