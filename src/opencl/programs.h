// Builds programs, each once, through the cache on disk.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <set>

#include "base/callbacks.h"
#include "base/error.h"
#include "opencl/device.h"
#include "opencl/program_cache.h"
#include "opencl/program_source.h"

namespace clove::opencl {

class BuildFailure : public Error {
 public:
  BuildFailure(ProgramSpec failed, const std::string& message) : Error(message), spec(std::move(failed)) {}
  ProgramSpec spec;
};

class Programs {
 public:
  // An empty `cache_folder` keeps nothing on disk.
  Programs(const Device& device, const std::filesystem::path& cache_folder, Log log);

  // Builds those that are not built yet.
  void build(const std::set<ProgramSpec>& specs, const Progress& progress);

  // Of a built program. Each kernel holds its own arguments.
  [[nodiscard]] Owned<cl_kernel> make_kernel(const ProgramSpec& spec) const;

  // Builds `code` in place of the kernel's own file.
  [[nodiscard]] Owned<cl_program> compile(const ProgramSpec& spec, std::string_view code) const;

 private:
  [[nodiscard]] Owned<cl_program> load(const std::string& key, const std::string& options) const;
  void store(const std::string& key, cl_program program) const;
  void log(std::string_view lines) const;

  const Device& device_;
  std::optional<ProgramCache> cache_;
  Log log_;
  mutable std::mutex log_mutex_;
  std::map<ProgramSpec, Owned<cl_program>> built_;
};

}  // namespace clove::opencl
