// Times decode attention by itself, in the shapes of docs/performance.md: the wall time of many layers back to back
// over a cache of zeros. Usage: attention_speed [portable]
#include <fmt/core.h>

#include <algorithm>

#include "base/clock.h"
#include "engine/loading.h"
#include "steps/cache_layout.h"

namespace {

using namespace clove;
using gguf::Format;
using steps::Attention;

constexpr uint32_t kLayers = 32;
constexpr uint32_t kDepth = 32768;

// Each layer writes its result over its queries, so that the next one needs it.
double layer_seconds(Attention step, opencl::Features features) {
  step.rope.frequencies.assign(step.head_size / 2, 0.01);
  const uint32_t width = step.input_heads() * step.head_size;
  const std::vector<uint8_t> zeros(width * sizeof(float));
  steps::Model model = {
      .widths = {width}, .steps = {{"embed", steps::Embedding{{Format::f32, 1, width, zeros}}}}, .tail = kLayers + 1};
  model.steps.resize(kLayers + 1, {"attention", step, 0});
  const engine::Settings settings = {.device = "opencl", .features = features, .capacity = {.context = kDepth}};
  const std::unique_ptr<steps::Backend> backend = engine::load(model, settings, kDepth, ignore_progress).backend;
  for (uint32_t page = 0; page < kDepth / steps::kPagePositions; ++page)
    backend->map_page(steps::Pool::whole, 0, page, page);

  constexpr int kBatches = 8;
  const std::vector<steps::Column> last = {{0, kDepth - 1}};
  std::array<double, 7> seconds{};
  for (double& round : seconds) {
    Clock clock;
    for (int i = 0; i < kBatches; ++i) backend->absorb(steps::Role::decode, last);
    backend->finish();
    round = clock.lap() / kBatches / kLayers;
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

}  // namespace

int main(int count, char** words) try {
  const bool portable = count > 1 && std::string_view(words[1]) == "portable";
  fmt::print("{}\n", opencl::choose_device("opencl").name);
  for (Attention step : {Attention{0, 64, 8, 64}, {0, 32, 8, 128}, {0, 8, 2, 512}, {0, 16, 2, 512}, {0, 8, 1, 512}}) {
    fmt::print("size {:3}, {:2} heads, {} KV heads:", step.head_size, step.heads, step.kv_heads);
    for (const Format format : {Format::f16, Format::q8_0, Format::q4_0}) {
      step.formats = {format, format};
      const double seconds = layer_seconds(step, portable ? opencl::Features::portable : opencl::Features::native);
      fmt::print("  {} {:.1f} us, {:.0f} GB/s", gguf::info(format).name, 1e6 * seconds,
                 1e-9 * kDepth * static_cast<double>(steps::position_bytes(step)) / seconds);
    }
    fmt::print("\n");
  }
} catch (const std::exception& error) {
  std::ignore = std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
