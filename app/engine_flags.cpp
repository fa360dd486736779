#include "engine_flags.h"

#include "base/error.h"
#include "base/printable.h"
#include "opencl/knobs.h"
#include "terminal.h"

namespace clove::app {
namespace {

constexpr int kLongestContext = 1 << 24;

gguf::Format parse_cache_type(std::string_view flag, const std::string& text) {
  if (text == "f16") return gguf::Format::f16;
  if (text == "q8_0") return gguf::Format::q8_0;
  if (text == "q4_0") return gguf::Format::q4_0;
  throw UsageError(fmt::format("{} '{}' is not a cache type: use f16, q8_0 or q4_0", flag, printable(text)));
}

}  // namespace

void EngineFlags::declare(Flags& flags) {
  model.declare(flags);
  placement.declare(flags);
  flags.choice("--features", features, {"native", "portable", "baseline"},
               "How much of the device the kernels may use");
  flags.add("--max-buffer", max_buffer, "Largest device buffer, such as 256M");
  flags.add("--kernel-pack", kernel_pack, "A pack from `clove kernels build`, or a library (.so, .dll) of kernels");
  flags.toggle("--no-compile", no_compile, "Fail where a kernel is neither in the pack nor cached");
  flags.add("--tuning", tuning, "Changes to the device's tuning, such as images=1,matmul.group=128");
  flags.toggle("-v,--verbose", verbose, "Say more on standard error");
  for (const char* names : {"-tb,--threads-batch", "-b,--batch-size", "-np,--parallel"}) flags.ignore(names, 1, 1);
  flags.ignore("-fa,--flash-attn", 0, 1);
  flags.ignore("--jinja,--mmap,--no-mmap,--mlock,--no-warmup", 0, 0);
}

void EngineFlags::declare_context(Flags& flags) {
  flags.add("-c,--ctx-size", context, "Longest context in tokens; 0 is the model's own");
}

void EngineFlags::declare_sizes(Flags& flags) {
  placement.declare_layers(flags);
  flags.add("-t,--threads", threads, "Threads on the CPU; 0 or -1 for one on each core");
  flags.add("-ctk,--cache-type-k", key_type, "Type of the cached keys: f16, q8_0 or q4_0");
  flags.add("-ctv,--cache-type-v", value_type, "Type of the cached values: f16, q8_0 or q4_0");
  flags.add("-ub,--ubatch-size", micro_batch, "Prompt tokens in one batch; 0 suits the device");
}

engine::Settings EngineFlags::settings() const {
  using opencl::Features;
  require_range("-c", context, 0, kLongestContext);
  require_range("-ub", micro_batch, 0, 32768);
  require_range("-t", threads, -1, 1024);
  try {
    opencl::with_changes({}, tuning);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  engine::Settings settings = {
      .features = features == "native"     ? Features::native
                  : features == "portable" ? Features::portable
                                           : Features::baseline,
      .max_buffer = parse_size("--max-buffer", max_buffer),
      .threads = static_cast<uint32_t>(std::max(threads, 0)),
      .capacity = {.context = static_cast<uint32_t>(context), .micro_batch = static_cast<uint32_t>(micro_batch)},
      .cache_formats = {parse_cache_type("-ctk", key_type), parse_cache_type("-ctv", value_type)},
      .cache_folder = model.cache_folder(),
      .kernel_pack = kernel_pack,
      .compiles = !no_compile,
      .tuning = tuning,
      .log = terminal_log(verbose)};
  placement.apply(settings);
  return settings;
}

}  // namespace clove::app
