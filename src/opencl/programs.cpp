#include "opencl/programs.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/parallel.h"

namespace clove::opencl {
Programs::Programs(const Device& device, const std::filesystem::path& cache_folder, Log log)
    : device_(device), log_(std::move(log)) {
  if (!cache_folder.empty()) cache_.emplace(cache_folder / "programs");
}

void Programs::log(std::string_view lines) const {
  const std::scoped_lock lock(log_mutex_);
  if (held_lines_) {
    held_lines_->append(lines).push_back('\n');
    return;
  }
  for (size_t start = 0, end = 0; start < lines.size(); start = end + 1) {
    end = std::min(lines.find('\n', start), lines.size());
    if (end > start) log_(LogLevel::detail, lines.substr(start, end - start));
  }
}

Owned<cl_program> Programs::load(const std::string& key, const std::string& options) const {
  const std::optional<std::string> binary = cache_ ? cache_->find(key) : std::nullopt;
  if (!binary) return nullptr;
  const cl_device_id* id = &device_.profile().id;
  const size_t size = binary->size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary->data());
  Owned<cl_program> program(api().clCreateProgramWithBinary(device_.context(), 1, id, &size, &bytes, nullptr, nullptr));
  if (program && api().clBuildProgram(program.get(), 1, id, options.c_str(), nullptr, nullptr) != CL_SUCCESS)
    return nullptr;
  return program;
}

void Programs::store(const std::string& key, cl_program program) const {
  if (!cache_) return;
  try {
    std::string binary(query<size_t>(api().clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES), '\0');
    char* bytes = binary.data();
    check(api().clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, nullptr), "return a program");
    cache_->store(key, binary);
  } catch (const std::runtime_error& error) {
    log(fmt::format("a built program was not kept: {}", error.what()));
  }
}

Owned<cl_program> Programs::compile(const ProgramSpec& spec, std::string_view code) const {
  const DeviceProfile& profile = device_.profile();
  const std::string source = program_source(spec, profile.capabilities, code);
  const std::string options = build_options(spec, profile);
  const std::string key = fmt::format("{}\n{}\n{}\n{}", profile.name, profile.driver, options, source);
  if (Owned<cl_program> cached = load(key, options)) return cached;

  const char* text = source.c_str();
  Owned<cl_program> program =
      create("take a kernel", api().clCreateProgramWithSource, device_.context(), 1, &text, nullptr);
  const cl_int status = api().clBuildProgram(program.get(), 1, &profile.id, options.c_str(), nullptr, nullptr);
  const auto report = query<std::string>(api().clGetProgramBuildInfo, program.get(), profile.id, CL_PROGRAM_BUILD_LOG);
  log(fmt::format("compiled {} for groups of {}\n{}", spec.kernel, spec.group_size, report));
  if (status == CL_BUILD_PROGRAM_FAILURE) {
    throw BuildFailure(
        spec, fmt::format("the driver of {} could not compile the kernel {} (--verbose shows its report)", profile.name,
                          spec.kernel));
  }
  check(status, "compile a kernel");
  store(key, program.get());
  return program;
}

std::vector<ProgramSpec> Programs::missing(const std::set<ProgramSpec>& specs) const {
  std::vector<ProgramSpec> list;
  std::ranges::copy_if(specs, std::back_inserter(list),
                       [&](const ProgramSpec& spec) { return !built_.contains(spec); });
  return list;
}

Programs::Built Programs::compile_all(const std::vector<ProgramSpec>& specs, const Progress& progress) const {
  Built built;
  for (const ProgramSpec& spec : specs) built[spec];
  const auto build_one = [&](size_t i) {
    built.at(specs[i]) = compile(specs[i], kernel_file(specs[i].kernel + ".cl"));
  };
  parallel_for(specs.size(), device_.profile().compilers, build_one, progress);
  return built;
}

void Programs::build(const std::set<ProgramSpec>& specs, const Progress& progress) {
  if (missing(specs).empty()) return;
  finish_building();
  built_.merge(compile_all(missing(specs), progress));
}

void Programs::start_building(const std::set<ProgramSpec>& specs) {
  finish_building();
  held_lines_.emplace();
  building_ = std::async(std::launch::async, [this, wanted = missing(specs)] {
    return compile_all(wanted, [this](uint64_t /*done*/, uint64_t /*total*/) {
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
    log(error.what());
  }
  log(std::exchange(held_lines_, {}).value_or(""));
}

Owned<cl_kernel> Programs::make_kernel(const ProgramSpec& spec) const {
  return create("make a kernel", api().clCreateKernel, built_.at(spec).get(), spec.kernel.c_str());
}

}  // namespace clove::opencl
