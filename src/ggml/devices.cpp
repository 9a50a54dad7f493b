#include "src/ggml/devices.hpp"

#include <algorithm>
#include <atomic>
#include <exception>

#include "src/ggml/graph.hpp"
#include "src/ggml/notices.hpp"

namespace repro::ggml {
namespace {

std::atomic<int> running_backends = 0;

struct ComputingDevice : Device {
  BufferType* own_buffers = nullptr;
};

struct ComputingBackend : Backend {
  explicit ComputingBackend(Device* owner)
      : Backend{.guid = "repro computing",
                .name = [](Backend* self) { return self->device->name(self->device); },
                .free = [](Backend* self) { delete static_cast<ComputingBackend*>(self); },
                .compute = [](Backend* self, Graph* graph) { return ggml::compute(worker_of(self), *graph); },
                .device = owner},
        worker(hardware_of(owner)) {
    context = &worker;
    ++running_backends;
  }
  ~ComputingBackend() { --running_backends; }

  static Worker& worker_of(Backend* self) { return *static_cast<Worker*>(self->context); }

  Worker worker;
};

Backend* start_backend(Device* device, const char* /*parameters*/) try {
  return new ComputingBackend(device);
} catch (const std::exception& error) {
  report_error(error.what());
  return nullptr;
}

void measure_memory(Device* device, std::size_t* free, std::size_t* total) {
  Hardware::Memory memory;
  try {
    memory = hardware_of(device).memory();
  } catch (const std::exception& error) {
    report_error(error.what());
  }
  *free = memory.free;
  *total = memory.total;
}

// llama.cpp gives layers only to GPUs, and to an integrated one only if it finds no other or is told to.
DeviceKind kind_of(Device* device) {
  return hardware_of(device).bus_id.empty() ? DeviceKind::integrated_gpu : DeviceKind::gpu;
}

BufferType* own_buffers_of(Device* device) { return static_cast<ComputingDevice*>(device)->own_buffers; }

// New keys enter a cache by SET_ROWS. Only a shift of their positions rewrites those that are there.
bool shifts_keys(const Tensor& node) {
  const std::string_view name = ggml_op_desc(&node);
  return (name == "ROPE" || name == "CPY") && std::string_view(node.viewed->name).starts_with("cache_k_l");
}

bool takes_node(Device* device, const Tensor* node) {
  notice_embeddings(*node);
  const std::optional<std::string> reason = reason_to_decline(*node);
  const bool is_in_our_memory = node->viewed != nullptr && node->viewed->buffer != nullptr &&
                                ggml_backend_buffer_get_type(node->viewed->buffer) == own_buffers_of(device);
  if (!is_in_our_memory) return !reason;
  // No other back end can write there, so ggml would abort without saying why.
  if (reason)
    stop(describe(*node) + " cannot write " + node->viewed->name + " on " + device->name(device) + ": " +
         *reason);
  // If we failed the graph instead, llama.cpp would carry on with keys at the wrong positions.
  if (shifts_keys(*node))
    warn_once("shift", "llama.cpp shifts keys in its cache (leave out --context-shift and --cache-reuse)");
  return true;
}

// ggml asks this of another GPU's buffers only if that GPU shares a graph with us.
bool takes_buffers(Device* device, BufferType* type) {
  Device* const owner = ggml_backend_buft_get_device(type);
  if (owner != nullptr && owner->registry != device->registry && owner->kind(owner) != DeviceKind::cpu &&
      !ggml_backend_buft_is_host(type)) {
    const std::string name = owner->name(owner);
    warn_once(name, name + " runs part of the model (give --device only repro's devices)");
  }
  return type == own_buffers_of(device);
}

}  // namespace

bool is_in_use() { return running_backends > 0; }

void set_threads(Backend* backend, int threads) {
  constexpr int kMostThreads = 1024;
  if (backend->context != nullptr)
    ComputingBackend::worker_of(backend).threads = std::clamp(threads, 0, kMostThreads);
}

void fill_properties(Device* device, DeviceProperties* properties) {
  *properties = {
      device->name(device), device->description(device), 0, 0, device->kind(device), nullptr, {}, true};
  device->memory(device, &properties->free_bytes, &properties->total_bytes);
  if (properties->kind == DeviceKind::gpu) properties->bus_id = hardware_of(device).bus_id.c_str();
}

Device* make_device(Registry& registry, Hardware& hardware) {
  auto* const device =
      new ComputingDevice{{.name = [](Device* self) { return hardware_of(self).name.c_str(); },
                           .description = [](Device* self) { return hardware_of(self).description.c_str(); },
                           .memory = measure_memory,
                           .kind = kind_of,
                           .properties = fill_properties,
                           .start = start_backend,
                           .buffer_type = own_buffers_of,
                           .takes_node = takes_node,
                           .takes_buffers = takes_buffers,
                           .registry = &registry,
                           .context = &hardware}};
  device->own_buffers = make_buffer_type(*device);
  return device;
}

}  // namespace repro::ggml
