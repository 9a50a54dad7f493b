// Memory for a context to work in, for the programs and tests.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "repro/context.hpp"

namespace repro::support {

enum class Device : std::uint8_t { cpu, cuda };

// On a GPU it uses the default stream, so a Buffer's copies are in order with its calls.
Context make_context(Device device, int threads = 0);

// Whether `Context::cuda` finds a GPU at all.
bool has_gpu();

// Throws at once where filling the memory would take long and then fail.
void require_host_memory(double bytes, const std::string& what);

// Aligned to 256 bytes. Copies return when they are complete.
class Buffer {
 public:
  Buffer(Device device, std::size_t bytes);
  Buffer(Device device, std::span<const std::byte> contents);

  [[nodiscard]] std::byte* data() const { return data_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }

  // The other side may be host or device memory.
  void write(std::span<const std::byte> source, std::size_t offset = 0);
  void read(std::span<std::byte> target, std::size_t offset = 0) const;

 private:
  void copy(void* target, const void* source, std::size_t bytes) const;

  Device device_;
  std::size_t size_;
  std::unique_ptr<std::byte, void (*)(void*)> data_;
};

}  // namespace repro::support
