#include "engine_flags.h"

#include <charconv>

#include "base/error.h"
#include "base/printable.h"
#include "terminal.h"

namespace clove::app {
namespace {

constexpr int kLongestContext = 1 << 24;

// Bytes, or with K, M or G, their powers of 1024.
uint64_t parse_size(const std::string& text) {
  if (text.empty()) return 0;
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string_view unit(end);
  const size_t power = unit.size() == 1 ? std::string_view("KMGkmg").find(unit) : std::string_view::npos;
  if (error != std::errc() || number == 0 || (!unit.empty() && power == std::string_view::npos)) {
    throw UsageError(fmt::format("--max-buffer '{}' is not a size: write it as 512K, 256M or 1G", printable(text)));
  }
  return uint64_t{number} << (unit.empty() ? 0 : 10 * (power % 3 + 1));
}

gguf::Format parse_cache_type(std::string_view flag, const std::string& text) {
  if (text == "f16") return gguf::Format::f16;
  if (text == "q8_0") return gguf::Format::q8_0;
  if (text == "q4_0") return gguf::Format::q4_0;
  throw UsageError(fmt::format("{} '{}' is not a cache type: use f16, q8_0 or q4_0", flag, printable(text)));
}

}  // namespace

void EngineFlags::declare(Flags& flags) {
  model.declare(flags);
  flags.add("-dev,--device", device, "auto, opencl, or opencl:N as `clove devices` lists it");
  flags.choice("--features", features, {"native", "portable", "baseline"},
               "How much of the device the kernels may use");
  flags.add("--max-buffer", max_buffer, "Largest device buffer, such as 256M");
  flags.toggle("-v,--verbose", verbose, "Say more on standard error");
  for (const char* names : {"-t,--threads", "-tb,--threads-batch", "-b,--batch-size", "-np,--parallel",
                            "-ngl,--gpu-layers,--n-gpu-layers"}) {
    flags.ignore(names, 1, 1);
  }
  flags.ignore("-fa,--flash-attn", 0, 1);
  flags.ignore("--jinja,--mmap,--no-mmap,--mlock,--no-warmup", 0, 0);
}

void EngineFlags::declare_context(Flags& flags) {
  flags.add("-c,--ctx-size", context, "Longest context in tokens; 0 is the model's own");
}

void EngineFlags::declare_sizes(Flags& flags) {
  flags.add("-ctk,--cache-type-k", key_type, "Type of the cached keys: f16, q8_0 or q4_0");
  flags.add("-ctv,--cache-type-v", value_type, "Type of the cached values: f16, q8_0 or q4_0");
  flags.add("-ub,--ubatch-size", micro_batch, "Prompt tokens in one batch; 0 suits the device");
}

engine::Settings EngineFlags::settings() const {
  using opencl::Features;
  require_range("-c", context, 0, kLongestContext);
  require_range("-ub", micro_batch, 0, 32768);
  return {.device = device,
          .features = features == "native"     ? Features::native
                      : features == "portable" ? Features::portable
                                               : Features::baseline,
          .max_buffer = parse_size(max_buffer),
          .capacity = {.context = static_cast<uint32_t>(context), .micro_batch = static_cast<uint32_t>(micro_batch)},
          .cache_formats = {parse_cache_type("-ctk", key_type), parse_cache_type("-ctv", value_type)},
          .cache_folder = model.cache_folder(),
          .log = terminal_log(verbose)};
}

}  // namespace clove::app
