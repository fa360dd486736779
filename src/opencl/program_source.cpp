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

std::string program_source(const ProgramSpec& spec, const Capabilities& capabilities, std::string_view code) {
  std::string source = ProgramSpec(spec)
                           .define("GROUP_SIZE", spec.group_size)
                           .define("HAS_PTX", capabilities.ptx)
                           .define("HAS_PTX_EXTRAS", capabilities.ptx_extras)
                           .define("HAS_MATRIX_UNITS", capabilities.matrix_units)
                           .define(kDotMacros.at(static_cast<size_t>(capabilities.dot)), 1)
                           .define("HAS_SUB_GROUP_SHUFFLE", capabilities.sub_group_shuffle)
                           .define("HAS_FP16", capabilities.fp16)
                           .definitions;
  std::set<std::string_view> included;
  append_with_includes(code, included, source);
  return source;
}

std::string build_options(const ProgramSpec& spec, const DeviceProfile& profile) {
  const bool needs_3 = profile.capabilities.dot == Dot::khronos || profile.capabilities.sub_group_shuffle;
  // Without -w some drivers print a count of warnings themselves.
  std::string options = needs_3 ? "-w -cl-std=CL3.0" : "-w -cl-std=CL1.2";
  if (profile.nvidia_driver) {
    options += fmt::format(" -cl-nv-verbose -cl-nv-maxrregcount={}",
                           std::min({spec.registers, profile.registers, kUnitRegisters / spec.group_size}));
  }
  return options;
}

}  // namespace clove::opencl
