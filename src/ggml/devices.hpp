// The devices that ggml sees.
#pragma once

#include "src/ggml/hardware.hpp"
#include "src/ggml/interface.hpp"

namespace repro::ggml {

// devices.cpp. A device's context is its hardware. Like all that ggml is given, it lasts as long as the
// process.
Device* make_device(Registry& registry, Hardware& hardware);
inline Hardware& hardware_of(Device* device) { return *static_cast<Hardware*>(device->context); }
// Whether any of them has a back end now.
bool is_in_use();
void set_threads(Backend* backend, int threads);
// Fills the properties from the device's other functions.
void fill_properties(Device* device, DeviceProperties* properties);

// buffers.cpp
BufferType* make_buffer_type(Device& device);

// watch.cpp. A device that computes nothing, and reports what ggml's own back ends do.
Device* make_watch(Registry& registry);
// Warns if the node shows that a prompt is not all tokens.
void notice_embeddings(const Tensor& node);

}  // namespace repro::ggml
