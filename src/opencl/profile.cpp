#include "opencl/profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>

#include "base/error.h"

namespace clove::opencl {
namespace {

constexpr cl_device_info kNvidiaMajorVersion = 0x4000;  // cl_nv_device_attribute_query
constexpr cl_device_info kNvidiaMinorVersion = 0x4001;
constexpr cl_device_info kIntelSubGroupSizes = 0x4108;   // cl_intel_required_subgroup_size
constexpr cl_device_info kCommandBufferQueues = 0x12AA;  // cl_khr_command_buffer: the properties that they need

template <typename T>
T device_info(cl_device_id id, cl_device_info name) {
  return query<T>(api().clGetDeviceInfo, id, name);
}

// Some drivers list an extension and refuse its queries, which must not cost the device.
template <typename T>
T extension_info(cl_device_id id, cl_device_info name, const T& otherwise) {
  T value{};
  return api().clGetDeviceInfo(id, name, sizeof value, &value, nullptr) == CL_SUCCESS ? value : otherwise;
}

// A GPU's narrowest leaves a thread the most registers. A CPU's compiler makes poor code below 16.
uint32_t narrowest_sub_group(const DeviceProfile& profile) {
  const auto sizes = extension_info<std::array<size_t, 16>>(profile.id, kIntelSubGroupSizes, {});
  return profile.is_gpu && std::ranges::contains(sizes, 8) ? 8 : 16;
}

void read_extensions(DeviceProfile& profile) {
  const std::string extensions = fmt::format(" {} ", device_info<std::string>(profile.id, CL_DEVICE_EXTENSIONS));
  const auto has = [&](std::string_view name) { return extensions.contains(fmt::format(" {} ", name)); };
  profile.performance_hint = has("cl_qcom_perf_hint");
  profile.command_buffers =
      has("cl_khr_command_buffer") && extension_info<cl_bitfield>(profile.id, kCommandBufferQueues, 1) == 0;
  if (has("cl_qcom_large_buffer") && api().create_buffer_with_properties != nullptr)
    profile.ordinary_buffer = profile.largest_buffer;

  Capabilities& can = profile.capabilities;
  if (has("cl_nv_device_attribute_query") && has("cl_nv_compiler_options")) {
    const cl_uint version = 10 * device_info<cl_uint>(profile.id, kNvidiaMajorVersion) +
                            device_info<cl_uint>(profile.id, kNvidiaMinorVersion);
    profile.quirks = kNvidiaDriver;
    can.ptx = version >= 61;
    can.dot = can.ptx ? Dot::ptx : Dot::plain;
    can.ptx_extras = can.matrix_units = version >= 80;
    return;
  }
  if (has("cl_amd_device_attribute_query") && profile.is_gpu) can.dot = Dot::amd;
  if (has("cl_qcom_dot_product8")) can.dot = Dot::qualcomm;
  if (has("cl_arm_integer_dot_product_int8")) can.dot = Dot::arm;
  if (has("cl_khr_integer_dot_product") && profile.language == "CL3.0") can.dot = Dot::khronos;
  can.fp16 = has("cl_khr_fp16");

  if (has("cl_intel_required_subgroup_size") && has("cl_intel_subgroups")) {
    can.width_control = WidthControl::intel;
    can.width = narrowest_sub_group(profile);
  } else if (has("cl_qcom_reqd_sub_group_size")) {
    can.width_control = WidthControl::qualcomm;
    can.width = kHalfWave;
  }
  if (profile.language == "CL1.2" || (!profile.is_gpu && can.width == 0)) return;
  if (has("cl_qcom_subgroup_shuffle")) can.shuffle = Shuffle::qualcomm;
  if (has("cl_khr_subgroup_shuffle")) can.shuffle = Shuffle::khronos;
}

DeviceProfile read_profile(cl_platform_id platform, cl_device_id id) {
  DeviceProfile profile = {.platform = platform, .id = id, .name = device_info<std::string>(id, CL_DEVICE_NAME)};
  profile.driver =
      fmt::format("{}, driver {}", query<std::string>(api().clGetPlatformInfo, platform, CL_PLATFORM_VERSION),
                  device_info<std::string>(id, CL_DRIVER_VERSION));
  const auto version = device_info<std::string>(id, CL_DEVICE_VERSION);
  if (version.starts_with("OpenCL 2")) profile.language = "CL2.0";
  if (version.starts_with("OpenCL 3")) profile.language = "CL3.0";
  profile.is_gpu = (device_info<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
  if (profile.is_gpu) profile.family = identify(profile.name, device_info<std::string>(id, CL_DEVICE_VENDOR), version);
  profile.shares_host_memory = device_info<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
  profile.compute_units = device_info<cl_uint>(id, CL_DEVICE_MAX_COMPUTE_UNITS);
  profile.memory = device_info<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE);
  profile.largest_buffer =
      std::min<uint64_t>(device_info<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE), kAddressableBytes);
  if (device_info<cl_bool>(id, CL_DEVICE_IMAGE_SUPPORT) != 0)
    profile.image_texels = device_info<size_t>(id, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE);
  profile.local_memory = device_info<cl_ulong>(id, CL_DEVICE_LOCAL_MEM_SIZE);
  profile.largest_group =
      std::bit_floor(std::min<size_t>(device_info<size_t>(id, CL_DEVICE_MAX_WORK_GROUP_SIZE), 1024));
  read_extensions(profile);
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
  if (features == Features::portable) return profile;
  profile.capabilities = {};
  profile.image_texels = 0;
  profile.command_buffers = false;
  return profile;
}

std::string describe_features(const DeviceProfile& profile) {
  const Capabilities& can = profile.capabilities;
  std::vector<std::string_view> names;
  for (const auto& [present, name] : {
           std::pair(can.dot != Dot::plain, "int8 dot products"),
           {can.ptx || can.shuffle != Shuffle::none, "shuffles"},
           {can.ptx || can.fp16, "f16 conversion"},
           {can.matrix_units, "matrix units"},
           {can.ptx_extras, "cache hints"},
           {can.width != 0, "a choice of sub-group size"},
           {profile.image_texels != 0, "images"},
           {profile.command_buffers, "command buffers"},
           {profile.ordinary_buffer != UINT64_MAX, "large buffers"},
           {profile.performance_hint, "the performance hint"},
       }) {
    if (present) names.emplace_back(name);
  }
  return names.empty() ? "plain OpenCL C 1.2" : fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace clove::opencl
