#include "src/ggml/weights.hpp"

#include <algorithm>
#include <mutex>

#include "src/ggml/views.hpp"

namespace repro::ggml {
namespace {

// Contexts on several threads may share a model.
std::mutex packing_mutex;

WeightLayout layout_for(const Tensor& tensor) {
  return {*format_of(tensor.type), tensor.sizes[1], tensor.sizes[0], tensor.sizes[2] * tensor.sizes[3]};
}

void pack_into(const Context& context, const Tensor& tensor, void* out) {
  WeightLayout layout = layout_for(tensor);
  layout.count = tensor.sizes[2];
  for (std::int64_t i3 = 0; i3 < tensor.sizes[3]; ++i3) {
    const ConstMatrixBatch blocks{layout.count, as_blocks(slice(tensor, 3, i3)), tensor.strides[2]};
    pack_weights(context,
                 {.format = layout.format, .rows = layout.rows, .cols = layout.cols, .codes = {blocks}},
                 advanced(out, i3 * static_cast<std::int64_t>(packed_size(layout))));
  }
}

// By way of the host, as the device may have no room for a second copy.
void pack_in_place(Worker& worker, Tensor& tensor) {
  const std::scoped_lock lock(packing_mutex);
  if (is_packed(tensor)) return;
  const std::size_t bytes = ggml_nbytes(&tensor);
  const std::size_t packed_bytes = packed_size(layout_for(tensor));
  const auto blocks = std::make_unique_for_overwrite<char[]>(bytes);
  const auto packed = std::make_unique_for_overwrite<char[]>(packed_bytes);
  worker.wait();
  worker.hardware().copy(blocks.get(), tensor.data, bytes);
  pack_into(Context::cpu({.threads = worker.threads}), dense(blocks.get(), tensor.type, tensor.sizes),
            packed.get());
  worker.hardware().copy(tensor.data, packed.get(), packed_bytes);
  tensor.extra = tensor.data;
}

}  // namespace

std::optional<WeightFormat> format_of(Type type) {
  switch (type) {
    case Type::q8_0: return WeightFormat::q8_0;
    case Type::q4_0: return WeightFormat::q4_0;
    case Type::q5_0: return WeightFormat::q5_0;
    case Type::q4_k: return WeightFormat::q4_k;
    case Type::q5_k: return WeightFormat::q5_k;
    case Type::q6_k: return WeightFormat::q6_k;
    case Type::mxfp4: return WeightFormat::gguf_mxfp4;
    default: return std::nullopt;
  }
}

std::size_t room_for(const Tensor& tensor) {
  return std::max(ggml_nbytes(&tensor), format_of(tensor.type) ? packed_size(layout_for(tensor)) : 0);
}

bool is_packed(const Tensor& tensor) {
  return (tensor.viewed != nullptr ? *tensor.viewed : tensor).extra != nullptr;
}

void mark_unpacked(Tensor& tensor) { tensor.extra = nullptr; }

MatrixView as_blocks(const Tensor& tensor) {
  if (tensor.data != nullptr && is_packed(tensor))
    decline(std::string(tensor.name) + " is part of packed weights");
  if (stride_of(tensor, 0) != 1) decline("the blocks of a row are not contiguous");
  const auto row_bytes = static_cast<std::int64_t>(ggml_row_size(tensor.type, tensor.sizes[0]));
  return {tensor.data, DType::i8, tensor.sizes[1], row_bytes, tensor.strides[1]};
}

PackedWeights packed_weights(Worker& worker, Tensor& tensor) {
  const WeightLayout layout = layout_for(tensor);
  if (tensor.viewed == nullptr && tensor.buffer != nullptr &&
      ggml_backend_buffer_get_usage(tensor.buffer) == Usage::weights) {
    if (!worker.is_dry()) pack_in_place(worker, tensor);
    return {tensor.data, layout};
  }
  void* const packed = worker.borrow(packed_size(layout));
  pack_into(worker.context(), tensor, packed);
  return {packed, layout};
}

PackedWeights one_matrix(const PackedWeights& weights, std::int64_t index) {
  WeightLayout layout = weights.layout;
  layout.count = 1;
  return {advanced(weights.data, index * static_cast<std::int64_t>(packed_size(layout))), layout};
}

}  // namespace repro::ggml
