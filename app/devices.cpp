#include <fmt/format.h>

#include <algorithm>

#include "commands.h"
#include "cpu/processor.h"
#include "opencl/profile.h"
#include "terminal.h"

namespace clove::app {
namespace {

std::string features_of(const opencl::Capabilities& can) {
  std::vector<std::string_view> names;
  if (can.dot != opencl::Dot::plain) names.emplace_back("int8 dot products");
  if (can.ptx || can.sub_group_shuffle) names.emplace_back("shuffles");
  if (can.ptx || can.fp16) names.emplace_back("f16 conversion");
  if (can.matrix_units) names.emplace_back("matrix units");
  if (can.ptx_extras) names.emplace_back("cache hints");
  return names.empty() ? "plain OpenCL C 1.2" : fmt::format("{}", fmt::join(names, ", "));
}

class Devices final : public Command {
 public:
  void declare(Flags& /*flags*/) override {}

  void run() override {
    std::vector<opencl::DeviceProfile> devices;
    try {
      devices = opencl::list_devices();
    } catch (const Error& error) {
      print_note(error.what());
    }
    const bool has_gpu = std::ranges::count(devices, true, &opencl::DeviceProfile::is_gpu) > 0;
    cl_device_id best = has_gpu ? opencl::choose_device("opencl").id : nullptr;
    fmt::print("cpu  {}{}\n", cpu::describe({}), has_gpu ? "" : "  (default)");
    size_t index = 0;
    for (const opencl::DeviceProfile& device : devices) {
      fmt::print("opencl:{}  {}{}\n", index++, device.name, device.id == best ? "  (default)" : "");
      fmt::print("  {}\n", device.driver);
      fmt::print("  {}, {} compute units, {} MiB\n", device.is_gpu ? "GPU" : "not a GPU", device.compute_units,
                 device.memory >> 20);
      fmt::print("  limits: buffers of {} MiB, groups of {}, {} KiB of local memory\n", device.largest_buffer >> 20,
                 device.largest_group, device.local_memory >> 10);
      fmt::print("  uses: {}\n", features_of(device.capabilities));
    }
  }
};

}  // namespace

std::unique_ptr<Command> make_devices_command() { return std::make_unique<Devices>(); }

}  // namespace clove::app
