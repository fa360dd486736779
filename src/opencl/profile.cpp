#include "opencl/profile.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "base/error.h"

namespace clove::opencl {
namespace {

constexpr cl_device_info kNvidiaMajorVersion = 0x4000;  // cl_nv_device_attribute_query
constexpr cl_device_info kNvidiaMinorVersion = 0x4001;

template <typename T>
T device_info(cl_device_id id, cl_device_info name) {
  return query<T>(api().clGetDeviceInfo, id, name);
}

void read_capabilities(DeviceProfile& profile) {
  const std::string extensions = fmt::format(" {} ", device_info<std::string>(profile.id, CL_DEVICE_EXTENSIONS));
  const auto has = [&](std::string_view name) {
    return extensions.find(fmt::format(" {} ", name)) != std::string::npos;
  };
  const bool opencl_3 = device_info<std::string>(profile.id, CL_DEVICE_VERSION).starts_with("OpenCL 3");
  Capabilities& can = profile.capabilities;
  profile.nvidia_driver = has("cl_nv_device_attribute_query") && has("cl_nv_compiler_options");
  if (profile.nvidia_driver) {
    const cl_uint version = 10 * device_info<cl_uint>(profile.id, kNvidiaMajorVersion) +
                            device_info<cl_uint>(profile.id, kNvidiaMinorVersion);
    profile.compilers = 3;
    can.ptx = version >= 61;
    can.dot = can.ptx ? Dot::ptx : Dot::plain;
    can.ptx_extras = can.matrix_units = version >= 80;
    return;
  }
  if (has("cl_amd_device_attribute_query") && profile.is_gpu) can.dot = Dot::amd;
  if (has("cl_qcom_dot_product8")) can.dot = Dot::qualcomm;
  if (has("cl_arm_integer_dot_product_int8")) can.dot = Dot::arm;
  if (has("cl_khr_integer_dot_product") && opencl_3) can.dot = Dot::khronos;
  can.sub_group_shuffle =
      opencl_3 && has("cl_khr_subgroup_shuffle") && has("cl_intel_required_subgroup_size") && has("cl_intel_subgroups");
  can.fp16 = has("cl_khr_fp16");
}

DeviceProfile read_profile(cl_platform_id platform, cl_device_id id) {
  // Kernels index a buffer with 32 bits, and some drivers do so with signed offsets.
  constexpr uint64_t kAddressable = uint64_t{1} << 30;
  DeviceProfile profile;
  profile.id = id;
  profile.name = device_info<std::string>(id, CL_DEVICE_NAME);
  profile.driver =
      fmt::format("{}, driver {}", query<std::string>(api().clGetPlatformInfo, platform, CL_PLATFORM_VERSION),
                  device_info<std::string>(id, CL_DRIVER_VERSION));
  profile.is_gpu = (device_info<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  profile.shares_host_memory = device_info<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
  profile.compute_units = device_info<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS);
  profile.memory = device_info<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE);
  profile.largest_buffer = std::min<uint64_t>(device_info<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE), kAddressable);
  profile.local_memory = device_info<cl_ulong>(id, CL_DEVICE_LOCAL_MEM_SIZE);
  profile.largest_group =
      std::bit_floor(std::min<size_t>(device_info<size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE), 1024));
  read_capabilities(profile);
  return profile;
}

// Empty where the driver reports an error, as it does when it has nothing to list.
template <typename Handle, typename Function, typename... Arguments>
std::vector<Handle> enumerate(Function function, Arguments... arguments) {
  cl_uint count = 0;
  if (function(arguments..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Handle> handles(count);
  check(function(arguments..., count, handles.data(), nullptr), "list its devices");
  return handles;
}

}  // namespace

std::vector<DeviceProfile> list_devices() {
  std::vector<DeviceProfile> profiles;
  for (cl_platform_id platform : enumerate<cl_platform_id>(api().clGetPlatformIDs)) {
    for (cl_device_id id : enumerate<cl_device_id>(api().clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      profiles.push_back(read_profile(platform, id));
    }
  }
  if (profiles.empty()) {
    fail("no OpenCL device was found: install your GPU's OpenCL driver, or use --device cpu");
  }
  return profiles;
}

DeviceProfile choose_device(std::string_view choice) {
  const std::vector<DeviceProfile> profiles = list_devices();
  if (choice == "opencl") {
    return *std::ranges::max_element(profiles, {}, [](const DeviceProfile& profile) {
      return std::tuple(profile.is_gpu, !profile.shares_host_memory, profile.compute_units);
    });
  }
  for (size_t i = 0; i < profiles.size(); ++i) {
    if (choice == fmt::format("opencl:{}", i)) return profiles[i];
  }
  fail("there is no device '{}': use auto, cpu, opencl, or one that `clove devices` lists", choice);
}

DeviceProfile restrict_to(Features features, DeviceProfile profile) {
  if (features == Features::native) return profile;
  profile.local_memory = std::min<uint64_t>(profile.local_memory, 32 << 10);
  profile.largest_group = std::min(profile.largest_group, 256U);
  profile.registers = std::min(profile.registers, 128U);
  profile.capabilities.ptx_extras = profile.capabilities.matrix_units = false;
  if (features == Features::baseline) profile.capabilities = {};
  return profile;
}

}  // namespace clove::opencl
