#include "engine/remembered_timings.h"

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

RememberedTimings::RememberedTimings(const std::filesystem::path& cache_folder, opencl::KernelStore& store,
                                     const steps::Model& model, std::string devices)
    : store_(store) {
  for (const steps::Step& step : model.steps) {
    for (const steps::Matrix* matrix : step.matrices())
      devices += fmt::format(" {} {} {} {}", gguf::info(matrix->format).name, matrix->experts, matrix->rows,
                             matrix->row_length);
    if (const auto* attention = std::get_if<steps::Attention>(&step.operation))
      devices += fmt::format(" {} {}", attention->head_size, steps::position_bytes(*attention));
  }
  key_ = opencl::digest(devices);
  if (!cache_folder.empty()) path_ = cache_folder / "routes" / (key_ + ".json");
}

void RememberedTimings::record(const std::string& text) const {
  store_.record({.kind = opencl::kRoutes, .key = key_, .about = "timings of the GPU and the CPU", .content = text});
}

std::optional<placement::Timings> RememberedTimings::find() const {
  try {
    const std::optional<opencl::Entry> packed = store_.supplied(opencl::kRoutes, key_).entry;
    const std::string text = packed ? packed->content : read_file(path_);
    const auto stored = nlohmann::json::parse(text);
    if (stored.at("version") != kVersion) return {};
    record(text);
    return stored.at("seconds").get<placement::Timings>();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): they are then measured again
  }
  return {};
}

void RememberedTimings::store(const placement::Timings& timings, const Log& log) const {
  const std::string text = nlohmann::json{{"version", kVersion}, {"seconds", timings}}.dump(1);
  record(text);
  if (path_.empty()) return;
  try {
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
