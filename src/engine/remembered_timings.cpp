#include "engine/remembered_timings.h"

#include <xxhash.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "steps/cache_layout.h"

namespace clove::placement {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BySide<double>, gpu, cpu)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AttentionTimings, per_position, crossing)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timings, prefill, decode, attention)

}  // namespace clove::placement

namespace clove::engine {
namespace {

constexpr int kVersion = 1;

}  // namespace

RememberedTimings::RememberedTimings(const std::filesystem::path& cache_folder, const steps::Model& model,
                                     std::string devices) {
  if (cache_folder.empty()) return;
  for (const steps::Step& step : model.steps) {
    for (const steps::Matrix* matrix : step.matrices())
      devices += fmt::format(" {} {} {} {}", gguf::info(matrix->format).name, matrix->experts, matrix->rows,
                             matrix->row_length);
    if (const auto* attention = std::get_if<steps::Attention>(&step.operation))
      devices += fmt::format(" {} {}", attention->head_size, steps::position_bytes(*attention));
  }
  path_ = cache_folder / "routes" / fmt::format("{:016x}.json", XXH3_64bits(devices.data(), devices.size()));
}

std::optional<placement::Timings> RememberedTimings::find() const {
  try {
    const auto stored = nlohmann::json::parse(read_file(path_));
    if (stored.at("version") == kVersion) return stored.at("seconds").get<placement::Timings>();
  } catch (const std::exception&) {  // they are then measured again
  }
  return {};
}

void RememberedTimings::store(const placement::Timings& timings, const Log& log) const {
  if (path_.empty()) return;
  try {
    const std::string text = nlohmann::json{{"version", kVersion}, {"seconds", timings}}.dump(1);
    create_folder(path_.parent_path());
    AtomicFile file(path_);
    file.write(text.data(), text.size());
    file.commit();
  } catch (const Error& error) {
    log(LogLevel::notice,
        fmt::format("the route's timings were not kept, so the next run may choose another: {}", error.what()));
  }
}

}  // namespace clove::engine
