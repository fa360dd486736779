#include "opencl/program_source.h"

#include <algorithm>
#include <array>
#include <set>

namespace clove::opencl {
namespace {

constexpr std::array kDotMacros = {"DOT_PLAIN", "DOT_PTX", "DOT_KHRONOS", "DOT_ARM", "DOT_QUALCOMM", "DOT_AMD"};

void append_with_includes(std::string_view text, std::set<std::string_view>& included, std::string& source) {
  constexpr std::string_view kInclude = "#include \"";
  for (size_t at = text.find(kInclude); at != std::string_view::npos; at = text.find(kInclude)) {
    source += text.substr(0, at);
    text.remove_prefix(at + kInclude.size());
    const std::string_view name = text.substr(0, text.find('"'));
    text.remove_prefix(name.size() + 1);
    if (included.insert(name).second) append_with_includes(kernel_file(name), included, source);
  }
  source += text;
}

}  // namespace

std::string program_source(const ProgramSpec& spec) {
  if (spec.maker != Maker::clove) return std::string(spec.code);
  const Capabilities& can = spec.capabilities;
  ProgramSpec all = spec;
  all.define("GROUP_SIZE", spec.group_size)
      .define("HAS_PTX", can.ptx)
      .define("HAS_PTX_EXTRAS", can.ptx_extras)
      .define("HAS_MATRIX_UNITS", can.matrix_units)
      .define(kDotMacros.at(static_cast<size_t>(can.dot)), 1)
      .define("HAS_SUB_GROUP_SHUFFLE", can.shuffle != Shuffle::none)
      .define("SHUFFLE_QUALCOMM", can.shuffle == Shuffle::qualcomm)
      .define("HAS_FP16", can.fp16);
  if (can.width_control == WidthControl::intel) all.define("SUB_GROUP_WIDTH", std::min(can.width, spec.group_size));
  if (can.width_control == WidthControl::qualcomm)
    all.define("WAVE", std::string(can.width == kHalfWave ? R"("half")" : R"("full")"));
  std::set<std::string_view> included;
  append_with_includes(spec.code.empty() ? kernel_file(spec.kernel + ".cl") : spec.code, included, all.definitions);
  return all.definitions;
}

std::string build_options(const ProgramSpec& spec, const DeviceProfile& profile) {
  const bool needs_newest =
      spec.maker != Maker::clove || spec.capabilities.dot == Dot::khronos || spec.capabilities.shuffle != Shuffle::none;
  // Without -w some drivers print a count of warnings themselves.
  std::string options = fmt::format("-w -cl-std={}", needs_newest ? profile.language : "CL1.2");
  if (profile.quirks.takes_register_limit) {
    options += fmt::format(" -cl-nv-verbose -cl-nv-maxrregcount={}",
                           std::min(spec.registers, kUnitRegisters / spec.group_size));
  }
  if (profile.largest_buffer > profile.ordinary_buffer) options += " -qcom-enable-large-buffer";
  return options;
}

}  // namespace clove::opencl
