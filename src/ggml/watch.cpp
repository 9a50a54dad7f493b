// Noticing work that is not ours. llama.cpp starts every accelerator in every context, after the model's own
// devices. And ggml offers each node of its CPU to any back end that has the CPU's buffers. So an accelerator
// that takes nothing hears of it all.
#include <atomic>

#include "src/ggml/devices.hpp"
#include "src/ggml/graph.hpp"
#include "src/ggml/notices.hpp"

namespace repro::ggml {
namespace {

constexpr const char* kWatchName = "REPRO-WATCH";

Backend* start_watching(Device* device, const char* /*parameters*/) {
  if (!is_in_use())
    warn_once("unused", "the plug-in is loaded but not in use (pass --device REPRO-CPU or REPRO0)");
  return new Backend{.guid = "repro, watching",
                     .name = [](Backend*) { return kWatchName; },
                     .free = [](Backend* self) { delete self; },
                     .compute = [](Backend*, Graph*) { return Outcome::failed; },
                     .device = device};
}

bool is_harmless(const Tensor& node) {
  const std::string_view name = ggml_op_desc(&node);
  // llama.cpp always looks tokens up on its CPU, which only copies or decodes their rows.
  if (name == "GET_ROWS") return true;
  // It tries attention with lists of cells once, and does without if the layer's device declines.
  if (name == "FLASH_ATTN_EXT" && node.sources[5] != nullptr) return true;
  return is_idle(node) || (node.flags & Tensor::kIsComputed) == 0;
}

bool hear_of(Device* /*device*/, const Tensor* node) {
  if (!is_in_use()) return false;
  notice_embeddings(*node);
  if (is_harmless(*node)) return false;
  // With a node that we decline, ggml takes some of its neighbours, which is no news.
  static std::atomic<bool> has_declined = false;
  const std::string what = describe(*node);
  if (const std::optional<std::string> reason = reason_to_decline(*node)) {
    warn_once(what, "ggml runs " + what + ", because " + *reason);
    has_declined = true;
  } else if (!has_declined) {
    warn_once("placed", "ggml runs " + what +
                            ", because llama.cpp left part of the model or its cache off repro's devices");
  }
  return false;
}

}  // namespace

// Encoders of images and sound have schedulers of their own, which start no accelerator. But their results
// reach the model in a graph that does not look its tokens up.
void notice_embeddings(const Tensor& node) {
  const Tensor* const indices = node.sources[1];
  if (indices == nullptr || std::string_view(indices->name) != "inp_tokens") return;
  if ((node.flags & Tensor::kIsComputed) == 0)
    warn_once("embeddings", "a prompt has embeddings from outside the model, as from --mmproj");
}

Device* make_watch(Registry& registry) {
  return new Device{
      .name = [](Device*) { return kWatchName; },
      .description = [](Device*) { return "reports work that is not reproducible"; },
      .memory = [](Device*, std::size_t* free, std::size_t* total) { *free = *total = 0; },
      .kind = [](Device*) { return DeviceKind::accelerator; },
      .properties = fill_properties,
      .start = start_watching,
      .buffer_type = [](Device*) { return ggml_backend_cpu_buffer_type(); },
      .takes_node = hear_of,
      .takes_buffers = [](Device*, BufferType* type) { return type == ggml_backend_cpu_buffer_type(); },
      .registry = &registry};
}

}  // namespace repro::ggml
