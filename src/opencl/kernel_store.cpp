#include "opencl/kernel_store.h"

#include <chrono>
#include <ranges>
#include <sstream>

#include "base/error.h"
#include "base/printable.h"

namespace clove::opencl {
namespace {

int64_t seconds_now() { return std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()); }

}  // namespace

KernelStore::KernelStore(StoreSettings settings, const DeviceProfile& profile, const Log& log)
    : settings_(std::move(settings)), device_(profile.name), driver_(profile.driver) {
  if (!settings_.pack.empty()) {
    supply_ = read_supply(settings_.pack, profile);
    take_pack(log);
  }
  if (settings_.cache_folder.empty()) return;
  try {
    cache_.emplace(settings_.cache_folder / "kernels", settings_.cache_bytes);
    tunings_.emplace(settings_.cache_folder / "tunings", UINT64_MAX);
    for (const std::string& key : cache_->take_deaths()) note_death(key);
  } catch (const Error& error) {
    cache_fault_ = error.what();
  }
}

void KernelStore::take_pack(const Log& log) {
  std::string fault = supply_.pack.damage;
  std::string mismatch;
  for (Entry& entry : std::exchange(supply_.pack.entries, {})) {
    if (entry.device != device_) {
      mismatch = fmt::format("was built for {}, not for {}", printable(entry.device), device_);
    } else if (entry.driver != driver_) {
      mismatch = fmt::format("was built with {}, not with {}", printable(entry.driver, 200), driver_);
    } else {
      supplied_[file_name(entry.kind, entry.key)] = std::move(entry);
    }
  }
  if (fault.empty() && supplied_.empty()) fault = mismatch;
  const std::string name = settings_.pack.string();
  if (!fault.empty()) {
    if (!settings_.compiles) fail("{} {}: replace it, or drop --no-compile", name, fault);
    log(LogLevel::notice, fmt::format("{} {}: using kernels from source in its place", name, fault));
  } else if (!supplied_.empty()) {
    pack_fault_ = fmt::format("{} was built for another model, other flags or another version of Clove", name);
  }
}

const std::optional<DiskCache>& KernelStore::cache_for(const std::string& kind) const {
  return kind == kTuning ? tunings_ : cache_;
}

// The driver is left out, so that a new one's files replace the old one's.
std::string KernelStore::file_name(const std::string& kind, const std::string& key) const {
  return fmt::format("{}.{}", digest(device_ + '\n' + key), kind == kUnbuildable ? kProgram : kind);
}

KernelStore::Found KernelStore::supplied(const std::string& kind, const std::string& key) const {
  const auto found = supplied_.find(file_name(kind, key));
  return found == supplied_.end() ? Found{.why_not = pack_fault_} : Found{found->second};
}

KernelStore::Found KernelStore::cached(const std::string& kind, const std::string& key) const {
  const std::optional<DiskCache>& cache = cache_for(kind);
  Contents contents = cache ? cache->find(file_name(kind, key)) : Contents();
  if (!contents.damage.empty()) return {.why_not = fmt::format("a cached {} {}", kind, contents.damage)};
  if (contents.entries.empty()) return {};
  if (contents.entries.front().driver != driver_)
    return {.why_not = fmt::format("the driver has changed since a {} was cached", kind)};
  return {std::move(contents.entries.front())};
}

std::string KernelStore::keep(Entry entry) const {
  const std::optional<DiskCache>& cache = cache_for(entry.kind);
  if (!cache) return cache_fault_;
  entry.device = device_;
  entry.driver = driver_;
  try {
    cache->store(file_name(entry.kind, entry.key), entry);
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

void KernelStore::record(Entry entry) {
  if (!settings_.records) return;
  entry.device = device_;
  entry.driver = driver_;
  const std::scoped_lock lock(recording_);
  recorded_[file_name(entry.kind, entry.key)] = std::move(entry);
}

void KernelStore::trim() const {
  if (cache_) cache_->trim();
}

std::vector<Entry> KernelStore::recorded() const {
  const std::scoped_lock lock(recording_);
  return recorded_ | std::views::values | std::ranges::to<std::vector>();
}

std::unique_ptr<Attempt> KernelStore::attempt(const std::string& key) const {
  try {
    return cache_ ? cache_->attempt(key) : nullptr;
  } catch (const Error&) {
    return nullptr;  // keep() tells
  }
}

void KernelStore::note_death(const std::string& key) const {
  keep({.kind = kDeaths, .key = key, .content = fmt::format("{} {}", deaths(key).count + 1, seconds_now())});
}

KernelStore::Deaths KernelStore::deaths(const std::string& key) const {
  constexpr int64_t kHour = 3600;
  uint32_t count = 0;
  int64_t last = 0;
  std::istringstream(cached(kDeaths, key).entry.value_or(Entry()).content) >> count >> last;
  return {count, !settings_.retries && (count > 1 || (count == 1 && seconds_now() < last + kHour))};
}

void KernelStore::forget_deaths(const std::string& key) const {
  if (deaths(key).count > 0) keep({.kind = kDeaths, .key = key});
}

}  // namespace clove::opencl
