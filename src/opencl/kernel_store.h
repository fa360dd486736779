// All that is known of one device's kernels from outside this process: a pack or library, and the cache on disk.
// All calls may come from several threads. A cache that cannot be used only costs time.
#pragma once

#include <map>
#include <mutex>

#include "base/callbacks.h"
#include "opencl/disk_cache.h"
#include "opencl/supply.h"

namespace clove::opencl {

struct StoreSettings {
  std::filesystem::path cache_folder;  // empty to keep nothing
  std::filesystem::path pack;          // empty for none
  bool compiles = true;                // if not, a program that is in neither is an Error
  bool retries = false;                // whatever has been found of a program before
  bool records = false;                // for a new pack
  uint64_t cache_bytes = 512 << 20;
};

class KernelStore {
 public:
  KernelStore(StoreSettings settings, const DeviceProfile& profile, const Log& log);

  struct Found {
    std::optional<Entry> entry;
    std::string why_not;  // if something should have been there; it is the same for all that share a cause
  };

  [[nodiscard]] const StoreSettings& settings() const { return settings_; }
  [[nodiscard]] const Supply& supply() const { return supply_; }

  // A program may also be found as unbuildable.
  [[nodiscard]] Found supplied(const std::string& kind, const std::string& key) const;
  [[nodiscard]] Found cached(const std::string& kind, const std::string& key) const;

  // These fill in the device and the driver. keep() returns why it could not, or nothing.
  std::string keep(Entry entry) const;  // NOLINT(modernize-use-nodiscard)
  void record(Entry entry);

  void trim() const;
  [[nodiscard]] std::vector<Entry> recorded() const;

  // For work on `key` that may kill the process. It is null without a cache.
  [[nodiscard]] std::unique_ptr<Attempt> attempt(const std::string& key) const;
  void note_death(const std::string& key) const;

  // One death may have been the user's or the system's doing, so it counts only for an hour. Two count for good.
  struct Deaths {
    uint32_t count = 0;
    bool rule_out = false;
  };
  [[nodiscard]] Deaths deaths(const std::string& key) const;
  void forget_deaths(const std::string& key) const;

 private:
  [[nodiscard]] const std::optional<DiskCache>& cache_for(const std::string& kind) const;
  [[nodiscard]] std::string file_name(const std::string& kind, const std::string& key) const;
  void take_pack(const Log& log);

  StoreSettings settings_;
  std::string device_;
  std::string driver_;
  std::optional<DiskCache> cache_;
  std::optional<DiskCache> tunings_;  // apart, so that they are never trimmed away
  std::string cache_fault_;
  Supply supply_;
  std::map<std::string, Entry> supplied_;  // by file name
  std::string pack_fault_;
  mutable std::mutex recording_;
  std::map<std::string, Entry> recorded_;
};

}  // namespace clove::opencl
