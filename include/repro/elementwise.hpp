/// @file
/// Operations on each element of a tensor, rotary position embeddings, and gathering and quantising rows.
/// docs/reference/elementwise.md shows their use, and docs/arithmetic.md defines their bits.
///
/// In `cast`, `unary`, `binary` and `gated_activation`, inputs are broadcast to the shape of `out`, as in
/// NumPy. `out` may be the very same view as an input, to work in place. Any other overlap is refused.
///
/// On a GPU a call only queues kernels, so it can be captured in a CUDA graph, and it needs no scratch. A
/// call throws `Error` with its output untouched if the arguments do not fit together.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "repro/context.hpp"
#include "repro/indices.hpp"
#include "repro/rows.hpp"
#include "repro/tensor.hpp"

namespace repro {

/// Rounds each element to nearest even, once. Both types are f16, bf16, f32 or f64.
void cast(const Context& context, const ConstTensorView& x, const TensorView& out);

/// The functions of `unary`. Those from `rsqrt` on do not take f64.
enum class Unary : std::uint8_t {
  negate,      ///< -x
  abs,         ///< |x|
  reciprocal,  ///< 1 / x
  sqrt,        ///< the square root
  rsqrt,       ///< 1 / sqrt(x)
  exp,         ///< e^x
  exp2,        ///< 2^x
  expm1,       ///< e^x - 1
  log,         ///< the natural logarithm
  log2,        ///< the logarithm to base 2
  log1p,       ///< log(1 + x)
  tanh,        ///< the hyperbolic tangent
  sin,         ///< the sine of x radians
  cos,         ///< the cosine of x radians
  erf,         ///< the error function
};

/// The enumerator's name, such as "exp".
std::string_view name(Unary function);

/// The function of each element. Each view may be f16, bf16 or f32, and a result is the true value, rounded
/// to nearest even into the type of `out`. If a view is f64, the operation is done in f64 first.
void unary(const Context& context, Unary function, const ConstTensorView& x, const TensorView& out);

/// The functions of `binary`.
enum class Binary : std::uint8_t {
  add,       ///< x + y
  subtract,  ///< x - y
  multiply,  ///< x * y
  divide,    ///< x / y
  maximum,   ///< NaN if either is. +0 is greater than -0.
  minimum,   ///< NaN if either is. -0 is less than +0.
  pow,       ///< x^y, with the special cases of C's `pow`. It does not take f64.
};

/// The enumerator's name, such as "add".
std::string_view name(Binary function);

/// An input of `binary`. A tensor view converts to it, and so does a number.
struct TensorOrNumber {
  /// A tensor.
  template <class Void>
  constexpr TensorOrNumber(const BasicTensorView<Void>& view) : tensor(view) {}
  /// A number. It is first rounded to f32, unless a view of the call is f64.
  constexpr TensorOrNumber(double value) : number(value) {}

  std::optional<ConstTensorView> tensor = std::nullopt;  ///< The tensor, if it is one.
  double number = 0;                                     ///< Otherwise, the number.
};

/// The function of each pair of elements. It takes the types that `unary` does, and rounds as that does.
void binary(const Context& context, Binary function, const TensorOrNumber& x, const TensorOrNumber& y,
            const TensorView& out);

/// out = function(gate) * up, with the bits of `activate` into the gate's type followed by a multiplication.
/// All three views have one type: f16, bf16 or f32.
void gated_activation(const Context& context, Activation function, const ConstTensorView& gate,
                      const ConstTensorView& up, const TensorView& out);

/// Which two of a head's elements turn together. With P pairs, pair i is:
enum class Pairing : std::uint8_t {
  halves,      ///< elements i and P + i, as in GPT-NeoX and transformers' Llama
  neighbours,  ///< elements 2 i and 2 i + 1, as in GPT-J and llama.cpp's Llama
};

/// The options of `rope`.
struct RopeOptions {
  /// Which elements turn together.
  Pairing pairing = Pairing::halves;
  /// Whether each cosine, sine and product is rounded into x's type, as transformers does for Llama.
  /// Otherwise they stay in f32.
  bool round_each_step = false;
  /// Multiplies each cosine and sine, as YaRN's attention factor does. It is rounded to f32.
  double scale = 1;
};

/// Rotary position embedding: turns pair i of each head by the angle `position * frequencies[i]`.
///
/// x is tokens x heads x width, or batch x tokens x heads x width, in f16, bf16 or f32. `out` has its shape
/// and type, and may be the same view. There are at most 1024 frequencies, and a head's elements after the
/// last pair are copied. `positions` has one entry for each token, of the whole batch or of one sequence.
void rope(const Context& context, const ConstTensorView& x, const ConstIndexView& positions,
          const ConstVectorView& frequencies, const TensorView& out, const RopeOptions& options = {});

/// Cosines and sines that were computed beforehand, in f16, bf16 or f32.
struct RopeTables {
  /// It has a column for each pair.
  ConstMatrixView cos;
  /// Of the same shape.
  ConstMatrixView sin;
  /// The row that each token takes. A CPU refuses one that is out of range. A GPU cannot, and gives NaN for
  /// that token's pairs. If this is unset, the tables have a row for each token.
  std::optional<ConstIndexView> positions = std::nullopt;
};

/// The same, from tables.
void rope(const Context& context, const ConstTensorView& x, const RopeTables& tables, const TensorView& out,
          const RopeOptions& options = {});

/// The options of `gather_rows`.
struct GatherOptions {
  /// Whether an index outside the table gives a row of +0, as a sharded vocabulary needs. Otherwise a CPU
  /// refuses it. A GPU cannot, and gives a row of NaN.
  bool zero_outside = false;
};

/// Row i of `out` becomes row `indices[i]` of the table. Each is f16, bf16, f32 or f64. Between equal types
/// the bits are copied, and otherwise they are converted as by `cast`.
void gather_rows(const Context& context, const ConstMatrixView& table, const ConstIndexView& indices,
                 const MatrixView& out, const GatherOptions& options = {});

/// The options of `quantise_q8_0`.
struct QuantiseOptions {
  /// The row of the blocks that each row of x goes to. One outside the blocks, such as -1, is skipped. No two
  /// may be the same: a CPU refuses that, and a GPU cannot. If this is unset, row i goes to row i.
  std::optional<ConstIndexView> rows = std::nullopt;
};

/// Rounds each 32 values of a row into one of GGUF's Q8_0 blocks, as for a quantised cache. A block has 34
/// bytes: an f16 scale, and then an i8 code for each value. x is f16, bf16 or f32. `blocks` is i8, and each
/// of its rows is contiguous.
void quantise_q8_0(const Context& context, const ConstMatrixView& x, const MatrixView& blocks,
                   const QuantiseOptions& options = {});

/// Writes each code of such blocks times its scale, rounded into f16, bf16 or f32.
void dequantise_q8_0(const Context& context, const ConstMatrixView& blocks, const MatrixView& out);

}  // namespace repro
