// Memory for ggml's tensors. Not even the CPU's counts as host memory, since weights are packed there.
#include <exception>

#include "src/ggml/devices.hpp"
#include "src/ggml/notices.hpp"
#include "src/ggml/views.hpp"
#include "src/ggml/weights.hpp"

namespace repro::ggml {
namespace {

Hardware& owner_of(BufferType* type) { return hardware_of(ggml_backend_buft_get_device(type)); }
Hardware& owner_of(Buffer* buffer) { return owner_of(ggml_backend_buffer_get_type(buffer)); }

// ggml takes these functions to succeed.
auto or_stop(const auto& work) {
  try {
    return work();
  } catch (const std::exception& error) {
    stop(error.what());
  }
}

void* address_in(const Tensor& tensor, std::size_t offset) {
  if (is_packed(tensor))
    decline(std::string(tensor.name) + " has been packed, so it can only be replaced whole");
  return static_cast<char*>(tensor.data) + offset;
}

void* address_to_write(Tensor& tensor, std::size_t offset, std::size_t bytes) {
  if (bytes == ggml_nbytes(&tensor)) mark_unpacked(tensor);
  return address_in(tensor, offset);
}

void fill_tensor(Buffer* buffer, Tensor* tensor, std::uint8_t value, std::size_t offset, std::size_t bytes) {
  or_stop([&] { owner_of(buffer).fill(address_to_write(*tensor, offset, bytes), value, bytes); });
}

void write_tensor(Buffer* buffer, Tensor* tensor, const void* from, std::size_t offset, std::size_t bytes) {
  or_stop([&] { owner_of(buffer).copy(address_to_write(*tensor, offset, bytes), from, bytes); });
}

void read_tensor(Buffer* buffer, const Tensor* tensor, void* to, std::size_t offset, std::size_t bytes) {
  or_stop([&] { owner_of(buffer).copy(to, address_in(*tensor, offset), bytes); });
}

template <int kApi>
struct Buffers {
  static BufferIn<kApi>& fields(Buffer* buffer) { return *reinterpret_cast<BufferIn<kApi>*>(buffer); }
  static void* base(Buffer* buffer) { return fields(buffer).context; }
  static void free(Buffer* buffer) { owner_of(buffer).release(base(buffer)); }
  static void clear(Buffer* buffer, std::uint8_t value) {
    or_stop([&] { owner_of(buffer).fill(base(buffer), value, fields(buffer).bytes); });
  }

  static Buffer* allocate(BufferType* type, std::size_t bytes) try {
    void* const data = owner_of(type).allocate(bytes);
    // ggml will delete the struct, so ggml makes it.
    Buffer* const buffer = ggml_backend_buft_alloc_buffer(type, 0);
    if (fields(buffer).type != type)
      stop(std::string("the buffers of this ggml ") + ggml_version() + " have an unknown layout");
    fields(buffer) = {.free = free,
                      .base = base,
                      .fill = fill_tensor,
                      .write = write_tensor,
                      .read = read_tensor,
                      .clear = clear,
                      .type = type,
                      .context = data,
                      .bytes = bytes};
    return buffer;
  } catch (const std::exception& error) {
    report_error(error.what());
    return nullptr;
  }

  static BufferType* make_type(Device& device) {
    return reinterpret_cast<BufferType*>(new BufferTypeIn<kApi>{
        .name = [](BufferType* type) { return owner_of(type).name.c_str(); },
        .allocate = allocate,
        .alignment = [](BufferType*) { return Hardware::kAlignment; },
        .room_for = [](BufferType*,
                       const Tensor* tensor) { return or_stop([&] { return room_for(*tensor); }); },
        .device = &device});
  }
};

}  // namespace

BufferType* make_buffer_type(Device& device) {
  return device.registry->api == 2 ? Buffers<2>::make_type(device) : Buffers<3>::make_type(device);
}

}  // namespace repro::ggml
