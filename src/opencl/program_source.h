// The text of a program: its constants, then one kernel file with all that it includes.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "opencl/profile.h"

namespace clove::opencl {

// The text of a file of kernels/, embedded at build time. Empty if there is none.
std::string_view kernel_file(std::string_view name);

// The fields of an OpenCL C struct, as an initializer.
class Initializer {
 public:
  template <typename T>
  Initializer& set(std::string_view field, const T& value) {
    fields_ += fmt::format(".{} = {}, ", field, literal(value));
    return *this;
  }

  static std::string literal(const Initializer& value) { return "{" + value.fields_ + "}"; }
  static std::string literal(const std::string& code) { return code; }
  static std::string literal(float value) { return fmt::format("{:a}f", value); }
  template <std::integral T>
  static std::string literal(T value) {
    return std::to_string(value);
  }

 private:
  std::string fields_;
};

inline constexpr uint32_t kUnitRegisters = 65536;  // of an NVIDIA compute unit

// A library's code is taken as it is.
enum class Maker { clove, library_source, library_binary };

// One kernel, specialised.
struct ProgramSpec {
  ProgramSpec(std::string kernel_name, uint32_t group) : kernel(std::move(kernel_name)), group_size(group) {}

  template <typename T>
  ProgramSpec& define(std::string_view name, const T& value) {
    definitions += fmt::format("#define {} {}\n", name, Initializer::literal(value));
    return *this;
  }

  auto operator<=>(const ProgramSpec&) const = default;  // NOLINT(modernize-use-nullptr): a false report

  std::string kernel;  // the name of the function, and of its file
  uint32_t group_size;
  uint32_t registers = 255;  // the most that a thread should take, where the compiler can be told
  std::string definitions;
  Capabilities capabilities;
  std::string_view code;  // in the place of the kernel's file
  Maker maker = Maker::clove;
};

// The code follows the definitions. Each file that it includes is put in once, where it is first named, even within an
// #if.
std::string program_source(const ProgramSpec& spec);
std::string build_options(const ProgramSpec& spec, const DeviceProfile& profile);

}  // namespace clove::opencl
