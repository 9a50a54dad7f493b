#include "src/check/replay/attention_inputs.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "src/compare/numbers.hpp"
#include "src/core/attention/call.hpp"
#include "src/dumps/faults.hpp"

namespace repro::check {
namespace {

void require_rank(const compare::TensorInfo& tensor, std::size_t least, std::size_t most, const char* axes) {
  if (tensor.shape.size() >= least && tensor.shape.size() <= most) return;
  dumps::refuse("{} has shape {} but must be {}", tensor.name, tensor.shape, axes);
}

// Axes that the tensor lacks are the first, and have the size 1.
HeadsView dense_heads(const PlacedTensor& tensor, AxisOrder order) {
  std::array<std::int64_t, 4> sizes{1, 1, 1, 1};
  std::ranges::copy_backward(tensor.shape, sizes.end());
  // An empty tensor's other sizes may be too large to multiply.
  const std::int64_t head = tensor.buffer.size() == 0 ? 0 : sizes[3];
  HeadsView view{tensor.buffer.data(),       tensor.dtype,    sizes[0], sizes[1], sizes[2], sizes[3],
                 head * sizes[2] * sizes[1], head * sizes[2], head};
  if (order == AxisOrder::heads_first) {
    std::swap(view.tokens, view.heads);
    std::swap(view.token_stride, view.head_stride);
  }
  return view;
}

}  // namespace

std::vector<std::string> AttentionInputs::names() {
  return {"queries",     "keys",         "values",       "mask",         "bias",
          "kept",        "alibi_slopes", "sinks",        "query_starts", "key_starts",
          "key_lengths", "page_table",   "dropped_keys", "out_gradient"};
}

AttentionInputs::AttentionInputs(const dumps::NamedTensors& file, support::Device device, AxisOrder order,
                                 const AttentionOptions& given)
    : options(given), file_(file), device_(device), order_(order) {
  queries = load_heads("queries");
  keys = load_heads("keys");
  values = load_heads("values");
  if (file.has("out_gradient")) out_gradient = load_heads("out_gradient");
  options.sequences = load_sequences(device);
  options.mask = load_scores("mask");
  options.bias = load_scores("bias");
  options.kept = load_scores("kept");
  options.alibi_slopes = load_per_head("alibi_slopes");
  options.sinks = load_per_head("sinks");
}

HeadsView AttentionInputs::view_of(const PlacedTensor& tensor) const { return dense_heads(tensor, order_); }

std::vector<std::int64_t> AttentionInputs::shape_like(const std::string& name, std::int64_t width) const {
  std::vector<std::int64_t> shape = file_.info(name).shape;
  shape.back() = width;
  return shape;
}

void AttentionInputs::check_sequences(const HeadsView& out) {
  AttentionOptions on_host = options;
  on_host.sequences = load_sequences(support::Device::cpu);
  core::AttentionCall(queries, keys, values, out, nullptr, on_host, Arithmetic::hopper)
      .check_arrays_on_host();
}

HeadsView AttentionInputs::load_heads(const std::string& name) {
  require_rank(file_.info(name), 3, 4,
               order_ == AxisOrder::heads_first ? "[heads, tokens, width], perhaps in a batch"
                                                : "[tokens, heads, width], perhaps in a batch");
  return view_of(placed_.emplace_back(load_tensor(file_, name, device_)));
}

std::optional<ConstScoresView> AttentionInputs::load_scores(const std::string& name) {
  if (!file_.has(name)) return std::nullopt;
  const compare::TensorInfo& info = file_.info(name);
  require_rank(info, 1, 4, "[batch, heads, queries, keys], or the end of that");
  const bool is_flag = info.type == compare::ElementType::boolean || info.type == compare::ElementType::u8;
  const bool is_float = compare::kind_of(info.type) == compare::NumberKind::real;
  if (name == "mask" && is_float)
    dumps::refuse("mask is {}; a mask that is added is named bias", compare::name(info.type));
  if (name == "bias" && is_flag) dumps::refuse("bias is {}; flags are named mask", compare::name(info.type));
  placed_.push_back(load_tensor(file_, name, device_, is_flag ? std::optional(DType::i8) : std::nullopt));
  return dense_heads(placed_.back(), AxisOrder::heads_first);
}

std::optional<ConstVectorView> AttentionInputs::load_per_head(const std::string& name) {
  if (!file_.has(name)) return std::nullopt;
  require_rank(file_.info(name), 1, 1, "[heads]");
  return placed_.emplace_back(load_tensor(file_, name, device_)).elements();
}

const PlacedTensor& AttentionInputs::load_integers(const std::string& name, std::size_t rank,
                                                   support::Device device) {
  const compare::TensorInfo& info = file_.info(name);
  require_rank(info, rank, rank, rank == 1 ? "a vector" : "[sequences, pages]");
  std::vector<std::int32_t> entries;
  for (const std::int64_t entry : read_integers(file_, name)) {
    if (!std::in_range<std::int32_t>(entry)) dumps::refuse("{} holds {}, which is no i32", name, entry);
    entries.push_back(static_cast<std::int32_t>(entry));
  }
  return placed_.emplace_back(
      PlacedTensor{DType::i32, info.shape, {device, std::as_bytes(std::span(entries))}});
}

Sequences AttentionInputs::load_sequences(support::Device device) {
  const auto vector = [&](const std::string& name) {
    return file_.has(name) ? std::optional(load_integers(name, 1, device).elements()) : std::nullopt;
  };
  Sequences sequences{.query_starts = vector("query_starts"),
                      .key_starts = vector("key_starts"),
                      .key_lengths = vector("key_lengths"),
                      .dropped_keys = vector("dropped_keys")};
  if (file_.has("page_table")) sequences.page_table = load_integers("page_table", 2, device).matrices().first;
  return sequences;
}

}  // namespace repro::check
