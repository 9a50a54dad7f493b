#include "src/check/replay/gemm_inputs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "kernels/arith/formats.hpp"
#include "kernels/arith/scale_factors.hpp"
#include "src/dumps/faults.hpp"
#include "src/support/host_matrix.hpp"

namespace repro::check {
namespace {

// One way to store the factors of an operand.
struct ScaleShape {
  std::vector<std::int64_t> shape;
  Scaling kind;
  std::int64_t rows;
  std::int64_t cols;
  bool per_matrix;  // else all of the operand's matrices share them

  [[nodiscard]] Scale scale(const void* data, DType dtype) const {
    return {kind, row_major(data, dtype, rows, cols), per_matrix ? rows * cols : 0};
  }
  [[nodiscard]] bool gives_bits_of(const ScaleShape& other) const {
    return (kind > Scaling::row) == (other.kind > Scaling::row) && per_matrix == other.per_matrix;
  }
};

// For an operand of shape [lines, K] or [matrices, lines, K]. Where two have one shape, the likelier is
// first.
std::vector<ScaleShape> scale_shapes(const std::vector<std::int64_t>& operand) {
  const std::int64_t lines = operand[operand.size() - 2];
  const std::int64_t blocks = arith::factor_rows(Scaling::block_128x128, lines);
  const std::int64_t parts = arith::factor_cols(Scaling::block_128x128, operand.back());
  const std::vector<ScaleShape> shared{{{}, Scaling::tensor, 1, 1, false},
                                       {{1}, Scaling::tensor, 1, 1, false},
                                       {{1, 1}, Scaling::tensor, 1, 1, false},
                                       {{lines}, Scaling::row, lines, 1, false},
                                       {{lines, 1}, Scaling::row, lines, 1, false},
                                       {{lines, parts}, Scaling::block_1x128, lines, parts, false},
                                       {{blocks, parts}, Scaling::block_128x128, blocks, parts, false}};
  std::vector<ScaleShape> shapes;
  if (operand.size() == 3) {
    for (ScaleShape own : shared) {
      own.shape.insert(own.shape.begin(), operand.front());
      own.per_matrix = operand.front() > 1;
      shapes.push_back(own);
    }
  }
  shapes.insert(shapes.end(), shared.begin(), shared.end());
  return shapes;
}

// It has these axes, and perhaps one before them for a batch.
PlacedTensor load_with_axes(const dumps::NamedTensors& file, const std::string& name,
                            const std::vector<std::string_view>& axes, support::Device device) {
  const std::vector<std::int64_t>& shape = file.info(name).shape;
  if (shape.size() != axes.size() && shape.size() != axes.size() + 1) {
    dumps::refuse("{0} has shape [{1}] but must be [{2}] or [B, {2}]", name, fmt::join(shape, ", "),
                  fmt::join(axes, ", "));
  }
  return load_tensor(file, name, device);
}

std::optional<LoadedWeights> load_weights(const dumps::NamedTensors& file, const Context& context,
                                          support::Device device, const OperandFlags& flags,
                                          const PlacedTensor& a) {
  if (flags.weights.kind.empty()) {
    if (file.has("b") || !(file.has("qweight") || file.has("weight_packed"))) return std::nullopt;
    dumps::refuse("the input has no b, but has quantised weights; name their kind with --weights");
  }
  for (const char* plain : {"b", "scale_a", "scale_b"}) {
    if (file.has(plain)) dumps::refuse("the input has {}, which does not go with --weights", plain);
  }
  if (a.is_batch() || !arith::is_half_or_f32(a.dtype))
    dumps::refuse("a is {} {}, but quantised weights need [M, K] of bf16, f16 or f32", name(a.dtype),
                  a.shape);
  std::optional<LoadedWeights> weights(std::in_place, file, context, device, flags.weights, a.shape.back());
  if (weights->shape().size() == 3 && !file.has("group_ends"))
    dumps::refuse("the weights are those of {} experts, so the input needs group_ends",
                  weights->shape().front());
  return weights;
}

// A GPU cannot refuse bad ends, so they are checked here.
std::vector<std::int32_t> read_group_ends(const dumps::NamedTensors& file, const PlacedTensor& a,
                                          const PlacedTensor& b) {
  const compare::TensorInfo& info = file.info("group_ends");
  if (a.is_batch() || !b.is_batch() || info.shape != std::vector{b.shape.front()}) {
    dumps::refuse("a, b and group_ends have shapes {}, {} and {} but must be [M, K], [G, N, K] and [G]",
                  a.shape, b.shape, info.shape);
  }
  const std::int64_t last = std::min<std::int64_t>(a.shape.front(), INT32_MAX);
  std::vector<std::int32_t> ends;
  for (const std::int64_t end : read_integers(file, info.name)) {
    const std::int64_t begin = ends.empty() ? 0 : ends.back();
    if (end < begin || end > last)
      dumps::refuse("group_ends[{}] is {}, but must be from {} to {}", ends.size(), end, begin, last);
    ends.push_back(static_cast<std::int32_t>(end));
  }
  return ends;
}

}  // namespace

LoadedScale::LoadedScale(const dumps::NamedTensors& file, support::Device device, char operand_name,
                         const PlacedTensor& operand, std::optional<Scaling> wanted) {
  const std::string key = fmt::format("scale_{}", operand_name);
  if (!file.has(key) && !wanted) return;
  const PlacedTensor& factors = factors_.emplace(load_tensor(file, key, device));
  std::vector<ScaleShape> fitting;
  std::vector<std::string> choices;
  for (const ScaleShape& each : scale_shapes(operand.shape)) {
    if (wanted && each.kind != wanted) continue;
    if (each.shape == factors.shape) fitting.push_back(each);
    choices.push_back(fmt::format("{} ({})", each.shape, support::name(each.kind)));
  }
  if (fitting.empty()) {
    dumps::refuse("{} has shape {}, but {} is {}, so it must be one of {}", key, factors.shape, operand_name,
                  fmt::join(operand.shape, "x"), fmt::join(choices, ", "));
  }
  const ScaleShape& taken = fitting.front();
  scale_ = taken.scale(factors.buffer.data(), factors.dtype);
  description = fmt::format(", {} scales for {}", support::name(taken.kind), operand_name);
  const auto rival = std::ranges::find_if(fitting, [&](const ScaleShape& each) {
    return !each.gives_bits_of(taken) && (operand.dtype != DType::i8 || each.kind <= Scaling::row);
  });
  if (rival == fitting.end()) return;
  note = fmt::format("{} is taken as {}; its shape also fits --scale-{} {}, which can give other bits", key,
                     support::name(taken.kind), operand_name, support::name(rival->kind));
}

std::optional<Scale> LoadedScale::for_first_lines(std::int64_t lines) const {
  std::optional<Scale> scale = scale_;
  if (scale) scale->factors.rows = arith::factor_rows(scale->kind, lines);
  return scale;
}

std::vector<std::string> GemmInputs::names(const OperandFlags& flags) {
  std::vector<std::string> names{"a", "b", "bias", "scale_a", "scale_b", "group_ends"};
  if (!flags.weights.kind.empty()) std::ranges::copy(LoadedWeights::names(), std::back_inserter(names));
  return names;
}

GemmInputs::GemmInputs(const dumps::NamedTensors& file, const Context& context, support::Device device,
                       const OperandFlags& flags)
    : context_(context),
      device_(device),
      a_(load_with_axes(file, "a", {"M", "K"}, device)),
      weights_(load_weights(file, context, device, flags, a_)),
      b_(weights_ ? PlacedTensor{has_gguf_weights() ? DType::f32 : a_.dtype, weights_->shape(), {device, 0}}
                  : load_with_axes(file, "b", {"N", "K"}, device)),
      scale_a_(file, device, 'a', a_, flags.scale_a),
      scale_b_(file, device, 'b', b_, flags.scale_b) {
  if (k() != b_.shape.back()) {
    dumps::refuse("a is {} (M x K) and b is {} (N x K), but their K differ", fmt::join(a_.shape, "x"),
                  fmt::join(b_.shape, "x"));
  }
  if (file.has("bias")) {
    const auto& shape = bias_.emplace(load_with_axes(file, "bias", {"N"}, device)).shape;
    if (shape.back() != n()) dumps::refuse("the bias has {} values but N is {}", shape.back(), n());
    if (shape.size() == 2 && shape.front() != 1 && shape.front() != products()) {
      dumps::refuse("bias has {} rows, but must have 1, or one for each of the {} products", shape.front(),
                    products());
    }
  }
  if (file.has("group_ends")) group_ends_ = read_group_ends(file, a_, b_);
}

std::int64_t GemmInputs::products() const {
  const auto [fewer, more] = std::minmax({a_.matrices().count, b_.matrices().count});
  return fewer == 0 && more == 1 ? 0 : more;
}

std::int64_t GemmInputs::used_rows() const {
  if (!group_ends_) return m();
  return group_ends_->empty() ? 0 : group_ends_->back();
}

std::vector<std::int64_t> GemmInputs::output_shape(std::int64_t rows, std::int64_t cols) const {
  if (!group_ends_ && (a_.is_batch() || b_.is_batch())) return {products(), rows, cols};
  return {rows, cols};
}

DType GemmInputs::usual_output_type() const {
  if (weights_) return a_.dtype;
  if (a_.dtype == DType::i8) return bias_ || has_scales() ? DType::f32 : DType::i32;
  return a_.dtype == b_.dtype && size_of(a_.dtype) > 1 ? a_.dtype : DType::f32;
}

std::string GemmInputs::describe(const GemmOptions& options) const {
  if (options.mode == Mode::exact || !options.arithmetic) return fmt::format("{} mode", name(options.mode));
  const bool tf32 = a_.dtype == DType::f32 && options.arithmetic != Arithmetic::ieee && !has_gguf_weights();
  return fmt::format("{} arithmetic{}, split_k {}", name(*options.arithmetic), tf32 ? " (tf32)" : "",
                     options.split_k);
}

std::string GemmInputs::scales_description() const {
  return weights_ ? ", " + weights_->description() : scale_a_.description + scale_b_.description;
}

void GemmInputs::print_notes() const {
  for (const std::string& note : {scale_a_.note, scale_b_.note}) {
    if (!note.empty()) fmt::print(stderr, "note: {}\n", note);
  }
}

bool GemmInputs::multiplies_packed(const GemmOptions& options, std::int64_t cols) const {
  if (options.mode != Mode::ordered) return false;
  if (has_gguf_weights()) return true;
  const bool gpu_lacks_it = device_ == support::Device::cuda && options.arithmetic == Arithmetic::ieee;
  return a_.dtype != DType::f32 && cols == n() && !gpu_lacks_it;
}

void GemmInputs::multiply(const PlacedTensor& out, GemmOptions options) const {
  const MatrixBatch c = out.matrices();
  MatrixBatch a = a_.matrices();
  const PackedWeights* packed =
      weights_ && multiplies_packed(options, c.first.cols) ? &weights_->packed() : nullptr;
  MatrixBatch b = (weights_ && packed == nullptr ? weights_->decoded(b_.dtype) : b_).matrices();
  a.first.rows = c.first.rows;
  b.first.rows = c.first.cols;
  options.scale_a = scale_a_.for_first_lines(c.first.rows);
  options.scale_b = scale_b_.for_first_lines(c.first.cols);
  if (bias_) {
    options.bias = {bias_->buffer.data(), bias_->dtype, c.first.cols};
    options.bias_batch_stride = bias_->elements().size > n() ? n() : 0;
  }
  if (!group_ends_ && packed != nullptr) return gemm(context_, a.first, *packed, c.first, options);
  if (!group_ends_) return gemm(context_, a, b.transposed(), c, options);

  std::vector<std::int32_t> ends = *group_ends_;
  for (std::int32_t& end : ends) end = static_cast<std::int32_t>(std::min<std::int64_t>(end, c.first.rows));
  const support::Buffer placed_ends(device_, std::as_bytes(std::span(ends)));
  const ConstVectorView ends_view{placed_ends.data(), DType::i32, std::ssize(ends)};
  if (packed != nullptr) return gemm(context_, a.first, *packed, c.first, ends_view, options);
  gemm(context_, a.first, b.transposed(), c.first, ends_view, options);
}

}  // namespace repro::check
