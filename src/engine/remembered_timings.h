// Keeps the timings of one model's shapes on one pair of devices, so that later runs take the same route.
#pragma once

#include <filesystem>
#include <optional>

#include "base/callbacks.h"
#include "opencl/kernel_store.h"
#include "placement/timings.h"

namespace clove::engine {

class RememberedTimings {
 public:
  // With an empty folder nothing is kept but in a pack. `devices` names all else that the timings depend on.
  RememberedTimings(const std::filesystem::path& cache_folder, opencl::KernelStore& store, const steps::Model& model,
                    std::string devices);

  // None if the file is missing, damaged or of another version.
  [[nodiscard]] std::optional<placement::Timings> find() const;

  // A failure is only logged.
  void store(const placement::Timings& timings, const Log& log) const;

 private:
  void record(const std::string& text) const;

  opencl::KernelStore& store_;
  std::string key_;
  std::filesystem::path path_;
};

}  // namespace clove::engine
