// Gets each program once: from a pack, or from the cache, or from its source.
#pragma once

#include <atomic>
#include <future>
#include <map>
#include <mutex>
#include <set>

#include "base/callbacks.h"
#include "opencl/device.h"
#include "opencl/kernel_store.h"
#include "opencl/program_source.h"

namespace clove::opencl {

struct Program {
  Owned<cl_program> handle;  // null after a failure
  std::string failure;
  std::string identity;  // changes with the source, the options, and a pack's binary
  bool from_pack = false;
};

class Programs {
 public:
  Programs(const Device& device, KernelStore& store, Log log) : device_(device), store_(store), log_(std::move(log)) {}
  ~Programs() { abandoned_ = true; }
  Programs(const Programs&) = delete;
  Programs& operator=(const Programs&) = delete;

  // Gets those that have not been tried yet.
  void build(const std::set<ProgramSpec>& specs, const Progress& progress);

  // The same on another thread. Where that meets an Error, the programs are missing as before.
  void start_building(const std::set<ProgramSpec>& specs);
  bool is_building();

  [[nodiscard]] std::vector<ProgramSpec> missing(const std::set<ProgramSpec>& specs) const;
  [[nodiscard]] const Program& at(const ProgramSpec& spec) const { return built_.at(spec); }

  // Makes it missing, and passes the pack by for it from now on.
  void distrust_pack(const ProgramSpec& spec);

  // Of a built program. Each kernel holds its own arguments.
  [[nodiscard]] Owned<cl_kernel> make_kernel(const ProgramSpec& spec) const;

 private:
  using Built = std::map<ProgramSpec, Program>;
  struct Order;

  [[nodiscard]] Built get_all(const std::vector<ProgramSpec>& specs, const Progress& progress);
  [[nodiscard]] Program get(const Order& order);
  [[nodiscard]] std::optional<Program> take(const Order& order, const Entry& entry, bool from_pack);
  [[nodiscard]] Program compile(const Order& order);
  [[nodiscard]] Owned<cl_program> load(std::string_view binary, const std::string& options) const;
  void finish_building();

  // Each notice is given once.
  void log(LogLevel level, std::string_view lines);

  const Device& device_;
  KernelStore& store_;
  Log log_;
  std::mutex log_mutex_;
  std::set<std::string> noticed_;
  std::optional<std::vector<std::pair<LogLevel, std::string>>> held_;  // of the other thread, for the caller's
  Built built_;
  std::set<ProgramSpec> distrusted_;
  std::atomic<bool> abandoned_ = false;
  std::atomic<bool> cache_grew_ = false;
  std::future<Built> building_;  // last, so that it ends first
};

}  // namespace clove::opencl
