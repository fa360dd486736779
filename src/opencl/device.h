// An open device: its context, its one in-order queue, and its memory.
#pragma once

#include <cstdint>
#include <mutex>
#include <span>

#include "opencl/api.h"
#include "opencl/profile.h"

namespace clove::opencl {

class Device {
 public:
  Device(DeviceProfile profile, bool times_launches);
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  [[nodiscard]] const DeviceProfile& profile() const { return profile_; }
  [[nodiscard]] cl_context context() const { return context_.get(); }
  [[nodiscard]] cl_command_queue queue() const { return queue_.get(); }
  [[nodiscard]] uint64_t memory_in_use() const { return memory_in_use_; }

  // Changes whenever a buffer moves, after which kernels must be given their arguments again.
  [[nodiscard]] uint64_t generation() const { return generation_; }

  // An Error if `bytes` more would not fit.
  void require_memory(uint64_t bytes, std::string_view purpose) const;

  void flush() const;
  void finish() const;

 private:
  friend class Buffer;

  DeviceProfile profile_;
  Owned<cl_context> context_;
  Owned<cl_command_queue> queue_;
  std::mutex writing_;  // once writes have overlapped, NVIDIA's driver takes half as long again for every launch
  uint64_t memory_in_use_ = 0;
  uint64_t generation_ = 0;
};

// Device memory that starts empty and can grow. Launches refer to it by address.
class Buffer {
 public:
  // `purpose` names it in errors, and must outlive it.
  Buffer(Device& device, std::string_view purpose) : device_(device), purpose_(purpose) {}
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  [[nodiscard]] cl_mem handle() const { return memory_.get(); }

  // The same memory as an image of 16-byte texels. The buffer must not grow after this.
  [[nodiscard]] cl_mem image() const;

  // Grows to `size` bytes if it is smaller. Its contents stay, and the new bytes are zero.
  void reserve(size_t size);

  // For an empty buffer that will be written whole.
  void allocate(size_t size, bool for_host_too = false);

  // Of one allocated for the host too, once it is written: where the host can read it from now on, as kernels do.
  const uint8_t* share();

  template <typename T>
  void assign(std::span<const T> items) {
    if (items.empty()) return;
    allocate(items.size_bytes());
    write(0, items.data(), items.size_bytes());
  }

  // These wait. Several threads may call them at once.
  void write(size_t offset, const void* data, size_t size) const;
  void read(size_t offset, void* data, size_t size) const;

  // These are queued. `size` of store() is a power of two, 128 at most. The ranges of copy() are apart.
  void store(size_t offset, const void* data, size_t size) const;
  void copy(const Buffer& source, size_t from, size_t to, size_t size) const;

  void swap(Buffer& other) noexcept;

 private:
  [[nodiscard]] Owned<cl_mem> make(size_t size, cl_mem_flags flags = 0) const;
  void adopt(Owned<cl_mem> memory, size_t size);

  Device& device_;
  std::string_view purpose_;
  Owned<cl_mem> memory_;
  mutable Owned<cl_mem> image_;
  size_t size_ = 0;
  void* shared_ = nullptr;
};

}  // namespace clove::opencl
