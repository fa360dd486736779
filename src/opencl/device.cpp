#include "opencl/device.h"

#include <array>

#include "base/error.h"
#include "base/numbers.h"

namespace clove::opencl {
namespace {

// CL_CONTEXT_PERF_HINT_QCOM as CL_PERF_HINT_HIGH_QCOM, and CL_LARGE_BUFFER_QCOM.
constexpr std::array<cl_context_properties, 3> kHighPerformance = {0x40C2, 0x40C3, 0};
constexpr std::array<cl_ulong, 3> kLargeBuffer = {0x41A6, 1, 0};

uint64_t mebibytes(uint64_t bytes) { return divide_up(bytes, 1 << 20); }

}  // namespace

Device::Device(DeviceProfile profile, bool times_launches)
    : profile_(std::move(profile)),
      context_(create("open", api().clCreateContext, profile_.performance_hint ? kHighPerformance.data() : nullptr, 1,
                      &profile_.id, nullptr, nullptr)),
      queue_(create("open a queue", api().clCreateCommandQueue, context(), profile_.id,
                    times_launches ? CL_QUEUE_PROFILING_ENABLE : 0)) {}

// NOLINTNEXTLINE(bugprone-exception-escape): api() throws only while it loads
Device::~Device() { api().clFinish(queue()); }

void Device::require_memory(uint64_t bytes, std::string_view purpose) const {
  if (memory_in_use_ + bytes > profile_.memory) {
    fail("too little memory on {} for {} ({} MiB needed, {} MiB left): use a smaller model, -c or -ub", profile_.name,
         purpose, mebibytes(bytes), mebibytes(profile_.memory - memory_in_use_));
  }
}

void Device::flush() const { check(api().clFlush(queue()), "start its work"); }
void Device::finish() const { check(api().clFinish(queue()), "finish its work"); }

// NOLINTNEXTLINE(bugprone-exception-escape): api() throws only while it loads
Buffer::~Buffer() {
  if (shared_ != nullptr) api().clEnqueueUnmapMemObject(device_.queue(), handle(), shared_, 0, nullptr, nullptr);
  device_.memory_in_use_ -= size_;
}

Owned<cl_mem> Buffer::make(size_t size, cl_mem_flags flags) const {
  if (size > device_.profile().largest_buffer) {
    fail("a buffer of {} bytes is needed for {}, and the limit is {}: raise --max-buffer, or lower -c or -ub", size,
         purpose_, device_.profile().largest_buffer);
  }
  device_.require_memory(size, purpose_);
  const std::string action = fmt::format("hold {}", purpose_);
  flags |= CL_MEM_READ_WRITE;
  if (size > device_.profile().ordinary_buffer)
    return create(action, api().create_buffer_with_properties, device_.context(), kLargeBuffer.data(), flags, size,
                  nullptr);
  return create(action, api().clCreateBuffer, device_.context(), flags, size, nullptr);
}

cl_mem Buffer::image() const {
  if (!image_) {
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT32};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = size_ / 16};
    shape.buffer = handle();
    image_ =
        create("make an image", api().clCreateImage, device_.context(), CL_MEM_READ_ONLY, &format, &shape, nullptr);
  }
  return image_.get();
}

void Buffer::adopt(Owned<cl_mem> memory, size_t size) {
  device_.memory_in_use_ += size - size_;
  ++device_.generation_;
  memory_ = std::move(memory);
  size_ = size;
}

void Buffer::allocate(size_t size, bool for_host_too) {
  adopt(make(size, for_host_too ? CL_MEM_ALLOC_HOST_PTR : 0), size);
}

const uint8_t* Buffer::share() {
  cl_int status = CL_SUCCESS;
  if (shared_ == nullptr)
    shared_ = api().clEnqueueMapBuffer(device_.queue(), handle(), CL_TRUE, CL_MAP_READ, 0, size_, 0, nullptr, nullptr,
                                       &status);
  check(status, "share memory with the host");
  return static_cast<const uint8_t*>(shared_);
}

void Buffer::reserve(size_t size) {
  constexpr cl_uint kZero = 0;
  size = round_up(size, sizeof kZero);
  if (size <= size_) return;
  Owned<cl_mem> larger = make(size);
  const std::string action = fmt::format("hold {}", purpose_);
  check(api().clEnqueueFillBuffer(device_.queue(), larger.get(), &kZero, sizeof kZero, size_, size - size_, 0, nullptr,
                                  nullptr),
        action);
  if (size_ > 0) {
    check(api().clEnqueueCopyBuffer(device_.queue(), handle(), larger.get(), 0, 0, size_, 0, nullptr, nullptr), action);
    device_.finish();  // so that only one buffer at a time is held twice
  }
  adopt(std::move(larger), size);
}

void Buffer::write(size_t offset, const void* data, size_t size) const {
  const std::scoped_lock lock(device_.writing_);
  check(api().clEnqueueWriteBuffer(device_.queue(), handle(), CL_TRUE, offset, size, data, 0, nullptr, nullptr),
        fmt::format("write {}", purpose_));
}

void Buffer::read(size_t offset, void* data, size_t size) const {
  check(api().clEnqueueReadBuffer(device_.queue(), handle(), CL_TRUE, offset, size, data, 0, nullptr, nullptr),
        "return its results");
}

// A fill copies its pattern at once, while a queued write would need `data` to stay.
void Buffer::store(size_t offset, const void* data, size_t size) const {
  check(api().clEnqueueFillBuffer(device_.queue(), handle(), data, size, offset, size, 0, nullptr, nullptr),
        "take a batch");
}

void Buffer::swap(Buffer& other) noexcept {
  std::swap(memory_, other.memory_);
  std::swap(size_, other.size_);
  ++device_.generation_;
}

void Buffer::copy(const Buffer& source, size_t from, size_t to, size_t size) const {
  check(api().clEnqueueCopyBuffer(device_.queue(), source.handle(), handle(), from, to, size, 0, nullptr, nullptr),
        "copy memory");
}

}  // namespace clove::opencl
