// Stands between Clove and the real driver, to inject faults and to pose as other devices. It lasts for one scope, and
// a later one lies over an earlier.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "opencl/api.h"

namespace clove::test {

class DriverLayer {
 public:
  DriverLayer();
  ~DriverLayer();
  DriverLayer(const DriverLayer&) = delete;
  DriverLayer& operator=(const DriverLayer&) = delete;

  // The compiler reads `to` for `from`, in each source that also holds `where`.
  void miscompile(const std::string& from, const std::string& to, const std::string& where = "");

  // The device gives this answer to a query. T is a number or std::string.
  template <typename T>
  void answer(cl_device_info name, const T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      answers_[name] = value + '\0';
    } else {
      answers_[name].assign(reinterpret_cast<const char*>(&value), sizeof value);
    }
  }

  std::function<void(std::string& source)> on_source = [](std::string&) {};

  // Instead of each launch of the kernel of this name, the driver returns this status.
  std::map<std::string, cl_int> skipped_launches;
  bool refuses_binaries = false;

  // What it has seen.
  size_t sources = 0;
  std::map<std::string, size_t> launches;
  std::vector<cl_context_properties> context_properties;  // which it keeps from the driver
  std::string last_options;                               // of which the driver gets none of Qualcomm's

 private:
  template <size_t kDepth>
  void install();

  opencl::Api below_;
  std::map<cl_device_info, std::string> answers_;
  std::map<cl_kernel, std::string> names_;
};

}  // namespace clove::test
