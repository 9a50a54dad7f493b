// The operands of a GEMM as a file gives them: `a` (M x K), `b` (N x K) and perhaps `bias`, `scale_a`,
// `scale_b` and `group_ends`. a and b may be batches, and quantised weights may stand in for b.
#pragma once

#include "repro/gemm.hpp"
#include "src/check/replay/weight_inputs.hpp"

namespace repro::check {

// What a file's tensors do not say of themselves.
struct OperandFlags {
  std::optional<Scaling> scale_a;  // unset, the scale's shape decides
  std::optional<Scaling> scale_b;
  WeightFlags weights;
};

// The factors of operand `a` or `b`, if the file has them.
class LoadedScale {
 public:
  LoadedScale(const dumps::NamedTensors& file, support::Device device, char operand_name,
              const PlacedTensor& operand, std::optional<Scaling> wanted);

  [[nodiscard]] std::optional<Scale> for_first_lines(std::int64_t lines) const;

  std::string description;
  std::string note;  // if the shape left a choice that matters

 private:
  std::optional<PlacedTensor> factors_;
  std::optional<Scale> scale_;
};

class GemmInputs {
 public:
  static std::vector<std::string> names(const OperandFlags& flags);

  // Throws if the tensors' shapes do not fit together. The context must outlive this.
  GemmInputs(const dumps::NamedTensors& file, const Context& context, support::Device device,
             const OperandFlags& flags);

  [[nodiscard]] DType a_type() const { return a_.dtype; }
  [[nodiscard]] DType b_type() const { return b_.dtype; }
  [[nodiscard]] std::int64_t m() const { return a_.matrices().first.rows; }
  [[nodiscard]] std::int64_t n() const { return b_.matrices().first.rows; }
  [[nodiscard]] std::int64_t k() const { return a_.shape.back(); }
  [[nodiscard]] const std::optional<LoadedWeights>& weights() const { return weights_; }
  [[nodiscard]] bool has_gguf_weights() const { return weights_ && weights_->is_gguf(); }
  [[nodiscard]] bool has_scales() const {
    return !scale_a_.description.empty() || !scale_b_.description.empty();
  }
  // M, less the rows that are in no group.
  [[nodiscard]] std::int64_t used_rows() const;

  // Of the output's first rows and columns, in every product of a batch.
  [[nodiscard]] std::vector<std::int64_t> output_shape(std::int64_t rows, std::int64_t cols) const;
  [[nodiscard]] DType usual_output_type() const;

  // Such as "hopper arithmetic (tf32), split_k 4". Ordered options must name the arithmetic.
  [[nodiscard]] std::string describe(const GemmOptions& options) const;
  // Empty, or such as ", row scales for a" or ", q4_k weights".
  [[nodiscard]] std::string scales_description() const;
  void print_notes() const;

  // Computes as many rows and columns as `out` has, but an ordered product with GGUF's weights needs all
  // the columns. The options get the file's bias and scales.
  void multiply(const PlacedTensor& out, GemmOptions options) const;

 private:
  // Of a batch, or the groups.
  [[nodiscard]] std::int64_t products() const;
  // Otherwise the product is that of the decoded weights.
  [[nodiscard]] bool multiplies_packed(const GemmOptions& options, std::int64_t cols) const;

  const Context& context_;
  support::Device device_;
  PlacedTensor a_;
  std::optional<LoadedWeights> weights_;
  PlacedTensor b_;  // of quantised weights, only the type and shape that they decode into
  LoadedScale scale_a_;
  LoadedScale scale_b_;
  std::optional<PlacedTensor> bias_;
  std::optional<std::vector<std::int32_t>> group_ends_;
};

}  // namespace repro::check
