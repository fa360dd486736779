#include "driver_layer.h"

#include <array>
#include <cstring>
#include <mutex>

namespace clove::test {
namespace {

using opencl::api;

std::vector<DriverLayer*> layers;
std::recursive_mutex building;  // some drivers build on several threads

void replace_all(std::string& text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
}

}  // namespace

// The driver's functions take no closure, so each depth has its own.
template <size_t kDepth>
void DriverLayer::install() {
  api().clGetDeviceInfo = [](cl_device_id id, cl_device_info name, size_t size, void* value, size_t* used) {
    const DriverLayer& own = *layers[kDepth];
    const auto found = own.answers_.find(name);
    if (found == own.answers_.end()) return own.below_.clGetDeviceInfo(id, name, size, value, used);
    if (used != nullptr) *used = found->second.size();
    if (value != nullptr && size < found->second.size()) return CL_INVALID_VALUE;
    if (value != nullptr) std::memcpy(value, found->second.data(), found->second.size());
    return CL_SUCCESS;
  };
  api().clCreateContext = [](const cl_context_properties* properties, auto... rest) {
    for (; properties != nullptr && *properties != 0; ++properties)
      layers[kDepth]->context_properties.push_back(*properties);
    return layers[kDepth]->below_.clCreateContext(nullptr, rest...);
  };
  api().clCreateProgramWithSource = [](cl_context context, cl_uint, const char** text, const size_t*, cl_int* status) {
    const std::scoped_lock lock(building);
    std::string source = *text;
    ++layers[kDepth]->sources;
    layers[kDepth]->on_source(source);
    const char* changed = source.c_str();
    return layers[kDepth]->below_.clCreateProgramWithSource(context, 1, &changed, nullptr, status);
  };
  api().clCreateProgramWithBinary = [](auto... all) {
    return layers[kDepth]->refuses_binaries ? nullptr : layers[kDepth]->below_.clCreateProgramWithBinary(all...);
  };
  api().clBuildProgram = [](cl_program program, cl_uint count, const cl_device_id* ids, const char* given,
                            auto... rest) {
    std::string options = given;
    replace_all(options, "-qcom-enable-large-buffer", "");
    std::unique_lock lock(building);
    layers[kDepth]->last_options = given;
    lock.unlock();
    return layers[kDepth]->below_.clBuildProgram(program, count, ids, options.c_str(), rest...);
  };
  api().clCreateKernel = [](cl_program program, const char* name, cl_int* status) {
    cl_kernel kernel = layers[kDepth]->below_.clCreateKernel(program, name, status);
    layers[kDepth]->names_[kernel] = name;
    return kernel;
  };
  api().clEnqueueNDRangeKernel = [](cl_command_queue queue, cl_kernel kernel, auto... rest) {
    DriverLayer& own = *layers[kDepth];
    ++own.launches[own.names_[kernel]];
    const auto skipped = own.skipped_launches.find(own.names_[kernel]);
    return skipped != own.skipped_launches.end() ? skipped->second
                                                 : own.below_.clEnqueueNDRangeKernel(queue, kernel, rest...);
  };
}

DriverLayer::DriverLayer() : below_(api()) {
  (this->*std::array{&DriverLayer::install<0>, &DriverLayer::install<1>, &DriverLayer::install<2>}.at(layers.size()))();
  layers.push_back(this);
}

DriverLayer::~DriverLayer() {
  layers.pop_back();
  api() = below_;
}

void DriverLayer::miscompile(const std::string& from, const std::string& to, const std::string& where) {
  on_source = [=, earlier = on_source](std::string& source) {
    earlier(source);
    if (source.contains(where)) replace_all(source, from, to);
  };
}

}  // namespace clove::test
