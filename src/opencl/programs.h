// Builds programs, each once, through the cache on disk.
#pragma once

#include <atomic>
#include <filesystem>
#include <future>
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
  ~Programs() { abandoned_ = true; }
  Programs(const Programs&) = delete;
  Programs& operator=(const Programs&) = delete;

  // Builds those that are not built yet.
  void build(const std::set<ProgramSpec>& specs, const Progress& progress);

  // The same on another thread.
  void start_building(const std::set<ProgramSpec>& specs);

  [[nodiscard]] std::vector<ProgramSpec> missing(const std::set<ProgramSpec>& specs) const;

  // Whether that thread is still at work. Where it has failed, the programs are missing as before.
  bool is_building();

  // Of a built program. Each kernel holds its own arguments.
  [[nodiscard]] Owned<cl_kernel> make_kernel(const ProgramSpec& spec) const;

  // Builds `code` in place of the kernel's own file.
  [[nodiscard]] Owned<cl_program> compile(const ProgramSpec& spec, std::string_view code) const;

 private:
  using Built = std::map<ProgramSpec, Owned<cl_program>>;

  [[nodiscard]] Built compile_all(const std::vector<ProgramSpec>& specs, const Progress& progress) const;
  void finish_building();
  [[nodiscard]] Owned<cl_program> load(const std::string& key, const std::string& options) const;
  void store(const std::string& key, cl_program program) const;
  void log(std::string_view lines) const;

  const Device& device_;
  std::optional<ProgramCache> cache_;
  Log log_;
  mutable std::mutex log_mutex_;
  mutable std::optional<std::string> held_lines_;  // of the other thread, until the caller's can pass them on
  Built built_;
  std::atomic<bool> abandoned_ = false;
  std::future<Built> building_;  // last, so that it ends first
};

}  // namespace clove::opencl
