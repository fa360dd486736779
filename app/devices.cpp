#include <fmt/core.h>

#include <algorithm>

#include "commands.h"
#include "cpu/processor.h"
#include "device_report.h"
#include "terminal.h"

namespace clove::app {
namespace {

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
    const bool has_gpu = std::ranges::contains(devices, true, &opencl::DeviceProfile::is_gpu);
    cl_device_id best = has_gpu ? opencl::choose_device("opencl").id : nullptr;
    fmt::print("cpu  {}{}\n", cpu::describe({}), has_gpu ? "" : "  (default)");
    size_t index = 0;
    for (const opencl::DeviceProfile& device : devices) {
      fmt::print("opencl:{}  {}{}\n", index++, device.name, device.id == best ? "  (default)" : "");
      print_device_details(device);
    }
  }
};

}  // namespace

std::unique_ptr<Command> make_devices_command() { return std::make_unique<Devices>(); }

}  // namespace clove::app
