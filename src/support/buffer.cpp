#include "src/support/buffer.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <new>

#include "repro/error.hpp"
#include "src/support/device_memory.hpp"

namespace repro::support {
namespace {

constexpr std::align_val_t kAlignment{256};

void free_on_host(void* data) { ::operator delete(data, kAlignment); }

}  // namespace

Context make_context(Device device, int threads) {
  return device == Device::cuda ? Context::cuda() : Context::cpu({.threads = threads});
}

bool has_gpu() {
  try {
    Context::cuda(nullptr, {.scratch = Scratch{}});
    return true;
  } catch (const Error& error) {
    return error.status() != Status::no_device;
  }
}

void require_host_memory(double bytes, const std::string& what) {
  const double memory_bytes =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (bytes <= memory_bytes) return;
  throw std::runtime_error(
      fmt::format("{} needs {:.1f} GB, which is more than this machine's {:.1f} GB of memory", what,
                  bytes / 1e9, memory_bytes / 1e9));
}

Buffer::Buffer(Device device, std::size_t bytes)
    : device_(device),
      size_(bytes),
      data_(static_cast<std::byte*>(device == Device::cuda ? allocate_on_gpu(bytes)
                                                           : ::operator new(bytes, kAlignment)),
            device == Device::cuda ? free_on_gpu : free_on_host) {}

Buffer::Buffer(Device device, std::span<const std::byte> contents) : Buffer(device, contents.size()) {
  write(contents);
}

void Buffer::write(std::span<const std::byte> source, std::size_t offset) {
  copy(data() + offset, source.data(), source.size());
}

void Buffer::read(std::span<std::byte> target, std::size_t offset) const {
  copy(target.data(), data() + offset, target.size());
}

void Buffer::copy(void* target, const void* source, std::size_t bytes) const {
  if (bytes == 0) return;
  if (device_ == Device::cuda) {
    copy_with_gpu(target, source, bytes);
  } else {
    std::memcpy(target, source, bytes);
  }
}

}  // namespace repro::support
