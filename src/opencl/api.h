// The OpenCL library, opened at run time so that Clove starts on machines that have none.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

// clang-format off
#define CLOVE_OPENCL_FUNCTIONS(X) \
  X(clGetPlatformIDs) X(clGetPlatformInfo) X(clGetDeviceIDs) X(clGetDeviceInfo) \
  X(clGetExtensionFunctionAddressForPlatform) \
  X(clCreateContext) X(clReleaseContext) X(clCreateCommandQueue) X(clReleaseCommandQueue) X(clFlush) X(clFinish) \
  X(clCreateBuffer) X(clCreateImage) X(clReleaseMemObject) X(clEnqueueReadBuffer) X(clEnqueueWriteBuffer) X(clEnqueueCopyBuffer) \
  X(clEnqueueFillBuffer) X(clEnqueueMapBuffer) X(clEnqueueUnmapMemObject) \
  X(clCreateProgramWithSource) X(clCreateProgramWithBinary) X(clBuildProgram) X(clGetProgramInfo) \
  X(clGetProgramBuildInfo) X(clReleaseProgram) \
  X(clCreateKernel) X(clSetKernelArg) X(clGetKernelWorkGroupInfo) X(clEnqueueNDRangeKernel) X(clReleaseKernel) \
  X(clWaitForEvents) X(clGetEventProfilingInfo) X(clReleaseEvent)
// clang-format on

namespace clove::opencl {

struct Api {
#define CLOVE_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  CLOVE_OPENCL_FUNCTIONS(CLOVE_DECLARE)
#undef CLOVE_DECLARE

  // Of OpenCL 3.0, so it may be null.
  cl_mem(CL_API_CALL* create_buffer_with_properties)(cl_context, const cl_ulong*, cl_mem_flags, size_t, void*,
                                                     cl_int*) = nullptr;
};

// An Error if the library is not installed. Tests replace entries, to watch calls or to inject faults.
Api& api();

// An Error unless `status` is success. `action` completes "could not ...".
void check(cl_int status, std::string_view action);

struct Release {
  void operator()(cl_context handle) const { api().clReleaseContext(handle); }
  void operator()(cl_command_queue handle) const { api().clReleaseCommandQueue(handle); }
  void operator()(cl_mem handle) const { api().clReleaseMemObject(handle); }
  void operator()(cl_program handle) const { api().clReleaseProgram(handle); }
  void operator()(cl_kernel handle) const { api().clReleaseKernel(handle); }
  void operator()(cl_event handle) const { api().clReleaseEvent(handle); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

// Calls one of the functions that return a handle and report through their last argument.
template <typename Function, typename... Arguments>
auto create(std::string_view action, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  auto* handle = function(arguments..., &status);
  Owned<decltype(handle)> owned(handle);
  check(status, action);
  return owned;
}

// Calls one of the clGet...Info functions. T is a number or std::string.
template <typename T, typename Function, typename... Arguments>
T query(Function function, Arguments... arguments) {
  constexpr std::string_view kAction = "answer a query";
  T value{};
  if constexpr (std::is_same_v<T, std::string>) {
    size_t size = 0;
    check(function(arguments..., 0, nullptr, &size), kAction);
    value.resize(size + 1);
    check(function(arguments..., size, value.data(), nullptr), kAction);
    value.resize(value.find('\0'));
  } else {
    check(function(arguments..., sizeof value, &value, nullptr), kAction);
  }
  return value;
}

}  // namespace clove::opencl
