/// @file
/// The options of a call. With the inputs' values, they alone decide the result's bits (docs/arithmetic.md).
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "repro/view.hpp"

namespace repro {

/// How a result is made reproducible.
enum class Mode : std::uint8_t {
  ordered,  ///< One fixed order of operations.
  exact,    ///< The real-number result, rounded once.
};

/// "ordered" or "exact".
std::string_view name(Mode mode);

/// How an ordered matrix product adds its terms along K.
enum class Arithmetic : std::uint8_t {
  hopper,      ///< The tensor cores of sm_90, and of sm_100 except for 8-bit floats. Any CPU replays it.
  ampere,      ///< The tensor cores of sm_80 to sm_89. Any CPU replays it.
  ieee,        ///< One fused multiply-add for each product, on every CPU and GPU.
  integer,     ///< The exact sum of i8 products, on every CPU and GPU.
  hopper_f16,  ///< For 8-bit floats: they are widened to f16, and multiplied as by `hopper`.
  ampere_f16,  ///< The same, as by `ampere`.
};

/// The enumerator's name.
std::string_view name(Arithmetic arithmetic);

/// What one scale factor covers. A line is a row of a or a column of b, so it has K elements.
enum class Scaling : std::uint8_t {
  tensor,         ///< everything: the factors are 1 x 1
  row,            ///< a line: they are lines x 1
  block_1x128,    ///< 128 k of a line: they are lines x ceil(K / 128)
  block_128x128,  ///< 128 k of 128 lines: they are ceil(lines / 128) x ceil(K / 128)
};

/// The factors that an 8-bit operand's values stand multiplied by. i8 takes `tensor` and `row`.
struct Scale {
  /// What one factor covers.
  Scaling kind = Scaling::tensor;
  /// f32, in the context's kind of memory.
  ConstMatrixView factors;
  /// Elements between the factors of one of the operand's matrices and those of the next.
  std::int64_t batch_stride = 0;
};

/// The options of a sum or dot product.
struct ReduceOptions {
  /// Ordered or exact.
  Mode mode = Mode::ordered;
};

/// The options of a matrix product.
struct GemmOptions {
  /// Ordered or exact.
  Mode mode = Mode::ordered;
  /// Unset, it is `Context::default_arithmetic`. Naming it pins the bits: a device that lacks it refuses.
  /// With f32 inputs, `hopper` and `ampere` mean tf32. Exact mode does not use it, nor `split_k`.
  std::optional<Arithmetic> arithmetic = std::nullopt;
  /// A power of two. K is cut into this many leaves, whose sums are added in a fixed tree.
  std::int64_t split_k = 1;
  /// Ordered mode rounds it to the accumulator's type (f32, or f64 for f64); exact mode takes it as it is.
  /// If it is then zero, A and B are not read.
  double alpha = 1;
  /// Taken like alpha. If it is then zero, C is not read.
  double beta = 0;
  /// N values, added to every row. Of an input's type, the output's or the accumulator's; in exact mode, of
  /// an input's type or any from f16 to f64.
  std::optional<ConstVectorView> bias = std::nullopt;
  /// Elements between the bias of one product of a batch, or of one group, and that of the next.
  std::int64_t bias_batch_stride = 0;
  /// The scale of a, for 8-bit inputs in ordered mode. If it is unset, it counts as 1.
  std::optional<Scale> scale_a = std::nullopt;
  /// The same for b.
  std::optional<Scale> scale_b = std::nullopt;
};

}  // namespace repro
