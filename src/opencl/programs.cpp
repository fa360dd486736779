#include "opencl/programs.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/parallel.h"

namespace clove::opencl {
namespace {

std::string binary_of(cl_program program) {
  std::string binary(query<size_t>(api().clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), '\0');
  char* bytes = binary.data();
  check(api().clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, nullptr), "return a program");
  return binary;
}

}  // namespace

struct Programs::Order {
  Order(const ProgramSpec& wanted, const DeviceProfile& profile)
      : spec(wanted),
        source(program_source(spec)),
        options(build_options(spec, profile)),
        key(digest(options + '\n' + source)) {}

  const ProgramSpec& spec;
  std::string source;
  std::string options;
  std::string key;
};

void Programs::log(LogLevel level, std::string_view lines) {
  const std::scoped_lock lock(log_mutex_);
  if (held_) {
    held_->emplace_back(level, lines);
    return;
  }
  if (level == LogLevel::notice && !noticed_.emplace(lines).second) return;
  for (size_t start = 0, end = 0; start < lines.size(); start = end + 1) {
    end = std::min(lines.find('\n', start), lines.size());
    if (end > start) log_(level, lines.substr(start, end - start));
  }
}

Owned<cl_program> Programs::load(std::string_view binary, const std::string& options) const {
  const cl_device_id* id = &device_.profile().id;
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  Owned<cl_program> program(api().clCreateProgramWithBinary(device_.context(), 1, id, &size, &bytes, nullptr, nullptr));
  if (program && api().clBuildProgram(program.get(), 1, id, options.c_str(), nullptr, nullptr) != CL_SUCCESS)
    return nullptr;
  return program;
}

// Nothing if the driver refuses the binary, or has died of it.
std::optional<Program> Programs::take(const Order& order, const Entry& entry, bool from_pack) {
  const std::string binary_key = digest(order.key + entry.content);
  Program program = {.identity = from_pack ? binary_key : order.key, .from_pack = from_pack};
  if (entry.kind == kUnbuildable) {
    program.failure = entry.content;
  } else if (!store_.deaths(binary_key).rule_out) {
    const auto attempt = store_.attempt(binary_key);
    program.handle = load(entry.content, order.options);
  }
  if (!program.handle && program.failure.empty()) return {};
  store_.record(entry);
  return program;
}

Program Programs::compile(const Order& order) {
  const DeviceProfile& profile = device_.profile();
  const ProgramSpec& spec = order.spec;
  Program program = {.identity = order.key};
  if (store_.deaths(order.key).rule_out) {
    program.failure = fmt::format("building the kernel {} killed an earlier process", spec.kernel);
    return program;
  }
  Clock clock;
  const auto attempt = store_.attempt(order.key);
  if (spec.maker == Maker::library_binary) {
    program.handle = load(order.source, order.options);
    if (!program.handle) program.failure = fmt::format("the driver refuses the binary of the kernel {}", spec.kernel);
    return program;
  }
  const char* text = order.source.c_str();
  program.handle = create("take a kernel", api().clCreateProgramWithSource, device_.context(), 1, &text, nullptr);
  cl_program handle = program.handle.get();
  const cl_int status = api().clBuildProgram(handle, 1, &profile.id, order.options.c_str(), nullptr, nullptr);
  const std::string about = fmt::format("{} for groups of {}", spec.kernel, spec.group_size);
  log(LogLevel::detail,
      fmt::format("compiled {} in {:.2f} s\n{}", about, clock.lap(),
                  query<std::string>(api().clGetProgramBuildInfo, handle, profile.id, CL_PROGRAM_BUILD_LOG)));
  store_.forget_deaths(order.key);
  Entry entry = {.kind = kProgram, .key = order.key, .about = about};
  if (status == CL_SUCCESS) {
    if (!store_.settings().cache_folder.empty() || store_.settings().records) entry.content = binary_of(handle);
  } else {
    program.handle.reset();
    program.failure =
        fmt::format("the driver could not compile the kernel {} (--verbose shows its report)", spec.kernel);
    if (status != CL_BUILD_PROGRAM_FAILURE) return program;  // it may have more memory the next time
    entry.kind = kUnbuildable;
    entry.content =
        fmt::format("the driver could not compile the kernel {} (`clove check -v` shows its report)", spec.kernel);
  }
  store_.record(entry);
  cache_grew_ = true;
  if (const std::string fault = store_.keep(std::move(entry)); !fault.empty())
    log(LogLevel::detail, fmt::format("a built program was not kept: {}", fault));
  return program;
}

Program Programs::get(const Order& order) {
  if (order.spec.maker == Maker::library_binary) return compile(order);
  std::string why;
  for (const bool from_pack : {true, false}) {
    if (from_pack && distrusted_.contains(order.spec)) {
      why = "a kernel of the pack is wrong";
      continue;
    }
    auto [entry, why_not] = from_pack ? store_.supplied(kProgram, order.key) : store_.cached(kProgram, order.key);
    if (entry && !(entry->kind == kUnbuildable && store_.settings().retries)) {
      if (std::optional<Program> taken = take(order, *entry, from_pack)) return *std::move(taken);
      why_not = fmt::format("the driver does not take a binary from the {}", from_pack ? "pack" : "cache");
    }
    if (why.empty()) why = why_not;
  }
  if (!store_.settings().compiles) {
    fail("the kernel {} would have to be compiled, since {}: give a --kernel-pack that has it, or drop --no-compile",
         order.spec.kernel, why.empty() ? "it is not cached" : why);
  }
  if (!why.empty() && !distrusted_.contains(order.spec)) log(LogLevel::notice, why + ": compiling from source");
  return compile(order);
}

Programs::Built Programs::get_all(const std::vector<ProgramSpec>& specs, const Progress& progress) {
  const DeviceProfile& profile = device_.profile();
  Built built;
  std::vector<Order> orders;
  for (const ProgramSpec& spec : specs) {
    Order order(spec, profile);
    Program& program = built[spec];
    // One that was at work when a process died goes alone, so that a second death has one suspect.
    if (store_.deaths(order.key).count > 0) {
      program = get(order);
    } else {
      orders.push_back(std::move(order));
    }
  }
  parallel_for(
      orders.size(), profile.quirks.compilers, [&](size_t i) { built.at(orders[i].spec) = get(orders[i]); }, progress);
  if (cache_grew_.exchange(false)) store_.trim();
  return built;
}

std::vector<ProgramSpec> Programs::missing(const std::set<ProgramSpec>& specs) const {
  std::vector<ProgramSpec> list;
  std::ranges::copy_if(specs, std::back_inserter(list),
                       [&](const ProgramSpec& spec) { return !built_.contains(spec); });
  return list;
}

void Programs::build(const std::set<ProgramSpec>& specs, const Progress& progress) {
  if (missing(specs).empty()) return;
  finish_building();
  built_.merge(get_all(missing(specs), progress));
}

void Programs::start_building(const std::set<ProgramSpec>& specs) {
  finish_building();
  held_.emplace();
  building_ = std::async(std::launch::async, [this, wanted = missing(specs)] {
    return get_all(wanted, [this](uint64_t /*done*/, uint64_t /*total*/) {
      if (abandoned_) fail("the device was closed");
    });
  });
}

bool Programs::is_building() {
  if (building_.valid() && building_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return true;
  finish_building();
  return false;
}

void Programs::finish_building() {
  if (!building_.valid()) return;
  try {
    built_.merge(building_.get());
  } catch (const Error& error) {
    log(LogLevel::detail, error.what());
  }
  const auto lines = std::exchange(held_, {}).value();
  for (const auto& [level, line] : lines) log(level, line);
}

void Programs::distrust_pack(const ProgramSpec& spec) {
  finish_building();
  distrusted_.insert(spec);
  built_.erase(spec);
}

Owned<cl_kernel> Programs::make_kernel(const ProgramSpec& spec) const {
  return create("make a kernel", api().clCreateKernel, at(spec).handle.get(), spec.kernel.c_str());
}

}  // namespace clove::opencl
