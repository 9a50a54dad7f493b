/// @file
/// Quantised weights. docs/reference/weights.md shows their use, and docs/arithmetic.md defines their bits.
///
/// Describe a checkpoint's tensors with `QuantisedWeights`, call `pack_weights` once, and give the result to
/// `gemm`. Weights are N x K, with a row for each output, as in `torch.nn.Linear` and GGUF.
///
/// On a GPU a call only queues kernels, so it can be captured in a CUDA graph. A call throws `Error` with its
/// output untouched if the arguments do not fit together.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "repro/elementwise.hpp"
#include "repro/gemm.hpp"

namespace repro {

/// How weights are stored. The first five multiply 16-bit activations, and the others are GGUF's blocks.
enum class WeightFormat : std::uint8_t {
  int4,        ///< (code - zero point) * scale, for each group of a row
  int8,        ///< the same, with 8-bit codes
  fp8,         ///< an e4m3 times its group's scale
  mxfp4,       ///< an e2m1 times a power of two for each 32
  nvfp4,       ///< an e2m1 times an e4m3 for each 16, and one f32
  q8_0,        ///< GGUF's Q8_0
  q4_0,        ///< GGUF's Q4_0
  q5_0,        ///< GGUF's Q5_0
  q4_k,        ///< GGUF's Q4_K
  q5_k,        ///< GGUF's Q5_K
  q6_k,        ///< GGUF's Q6_K
  gguf_mxfp4,  ///< GGUF's MXFP4
};

/// The enumerator's name, such as "int4".
std::string_view name(WeightFormat format);

/// Which of a matrix's codes share an element. The first code takes the lowest bits.
enum class CodeOrder : std::uint8_t {
  along_rows,  ///< neighbours in a row, so N x K 4-bit codes fill N x K/8 of i32, or N x K/2 of i8
  along_cols,  ///< neighbours in a column, so they fill N/8 x K of i32
  awq,         ///< as `along_cols`, but an i32 holds the 4-bit codes of rows 0, 2, 4, 6, 1, 3, 5 and 7
  one_each,    ///< none: each element holds one code, in its lowest bits
};

/// Small integers or floats, as a checkpoint stores them.
struct Codes {
  /// i8 or i32, or e4m3 for `fp8`, with any strides. Pass a transposed view if the checkpoint's rows run
  /// along N.
  ConstMatrixBatch elements;
  /// Which codes share an element.
  CodeOrder order = CodeOrder::along_rows;
  /// Whether integer codes are in two's complement. Otherwise they count from 0.
  bool is_signed = false;
};

/// One matrix of weights, or one for each expert, as a checkpoint stores them. Each batch has the count of
/// `codes`.
struct QuantisedWeights {
  /// The format.
  WeightFormat format = WeightFormat::int4;
  /// N, the number of outputs.
  std::int64_t rows = 0;
  /// K. It is a multiple of the format's block, and of 16.
  std::int64_t cols = 0;
  /// The weights' codes. For GGUF, each row is its blocks' bytes, as contiguous i8, and no later field is
  /// set.
  Codes codes = {};
  /// A column for each group. They are bf16, f16 or f32; for `mxfp4` bytes, as i8; and for `nvfp4` e4m3.
  std::optional<ConstMatrixBatch> scales = std::nullopt;
  /// For `int4`, `int8` and `fp8`, the weights of a row that share a scale: 16, 32, 64, a multiple of 128, or
  /// 0 for all. A row's last group may be short.
  std::int64_t group = 0;
  /// The rows that share a row of `scales`, such as 128 for blocks of 128 x 128.
  std::int64_t rows_per_scale = 1;
  /// For `int4` and `int8`, a code for each row and group. Unset, each is the middle code: 8 or 128, or 0 if
  /// the codes are signed.
  std::optional<Codes> zero_points = std::nullopt;
  /// Whether each zero point is stored less 1, wrapping around, as in GPTQ's first format.
  bool zero_points_less_one = false;
  /// For `int4`, in place of zero points: added after the scale, as in PyTorch. It has the shape and type of
  /// `scales`.
  std::optional<ConstMatrixBatch> offsets = std::nullopt;
  /// For `nvfp4`, N x 1 of f32, which multiply each row's scales. A row stride of 0 gives all rows the same.
  std::optional<ConstMatrixBatch> row_scales = std::nullopt;
  /// Whether `row_scales` divide instead, as in compressed-tensors.
  bool row_scales_divide = false;
};

/// What packed weights hold besides their codes and scales.
enum class WeightExtra : std::uint8_t {
  none,          ///< nothing
  zero_points,   ///< a zero point for each group
  offsets,       ///< an offset for each group
  row_factors,   ///< a factor for each row
  row_divisors,  ///< a divisor for each row
};

/// All that is needed to read packed weights. `layout_of` gives it. For GGUF only the first four fields
/// count.
struct WeightLayout {
  WeightFormat format = WeightFormat::int4;  ///< The format.
  std::int64_t rows = 0;                     ///< N.
  std::int64_t cols = 0;                     ///< K.
  std::int64_t count = 1;                    ///< How many matrices there are.
  std::int64_t group = 0;                    ///< The weights of a row that share a scale, or 0 for all.
  DType scale_type = DType::bf16;            ///< The type of the scales.
  WeightExtra extra = WeightExtra::none;     ///< What else there is.
};

/// Weights in the order that the kernels read. It owns nothing.
///
/// The bytes are the same on every device, so they may be packed on one and copied to another. A later
/// release may order them otherwise, so store the checkpoint and not these.
struct PackedWeights {
  const void* data = nullptr;  ///< `packed_size(layout)` bytes, at a multiple of 16.
  WeightLayout layout;         ///< What they hold.
};

/// Checks the types and shapes, and gives the layout that `pack_weights` will make. It looks at no address.
WeightLayout layout_of(const QuantisedWeights& weights);

/// The bytes of packed weights. Each matrix has an equal share, and may be used alone.
std::size_t packed_size(const WeightLayout& layout);

/// Rearranges weights into `out`, which has `packed_size(layout_of(weights))` bytes at a multiple of 16. No
/// value changes.
PackedWeights pack_weights(const Context& context, const QuantisedWeights& weights, void* out);

/// Writes every weight's value. `out` is f16, bf16 or f32, and has the rows of one matrix after another.
void decode_weights(const Context& context, const PackedWeights& weights, const MatrixView& out);

/// Row i of `out` becomes row `indices[i]` of what `decode_weights` would write, as for embeddings.
void gather_rows(const Context& context, const PackedWeights& table, const ConstIndexView& indices,
                 const MatrixView& out, const GatherOptions& options = {});

/// c = alpha * a * transposed(weights) + beta * c + bias, where a is M x K and c is M x N. A row's bits never
/// depend on M or on the other rows.
///
/// With the first five formats, a is bf16 or f16, and the result is that of `gemm` on the weights decoded
/// into a's type. With GGUF's, a is f32, bf16 or f16 and is quantised to i8; every CPU and GPU then gives the
/// same bits. The mode must be ordered, and the options hold no scales.
void gemm(const Context& context, const ConstMatrixView& a, const PackedWeights& weights, const MatrixView& c,
          const GemmOptions& options = {});

/// One product for each matrix of the weights. `group_ends` is as for the grouped `gemm` of plain matrices.
void gemm(const Context& context, const ConstMatrixView& a, const PackedWeights& weights, const MatrixView& c,
          const ConstVectorView& group_ends, const GemmOptions& options = {});

/// The scratch that either product wants for `rows` rows of a. Only a GPU wants any, and only for GGUF's
/// formats.
ScratchSize gemm_scratch_size(const Context& context, std::int64_t rows, const WeightLayout& weights);

}  // namespace repro
