// The operands of a GEMM as a file gives them: `a` (M x K), `b` (N x K) and perhaps `bias`, `scale_a`,
// `scale_b` and `group_ends`. a and b may be batches.
#pragma once

#include "repro/gemm.hpp"
#include "src/check/replay/operands.hpp"

namespace repro::check {

// Unset, a scale's shape decides its kind.
struct ScaleKinds {
  std::optional<Scaling> a;
  std::optional<Scaling> b;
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
  static std::vector<std::string> names() { return {"a", "b", "bias", "scale_a", "scale_b", "group_ends"}; }

  // Throws if the tensors' shapes do not fit together.
  GemmInputs(const dumps::NamedTensors& file, support::Device device, const ScaleKinds& kinds);

  [[nodiscard]] DType a_type() const { return a_.dtype; }
  [[nodiscard]] DType b_type() const { return b_.dtype; }
  [[nodiscard]] std::int64_t m() const { return a_.matrices().first.rows; }
  [[nodiscard]] std::int64_t n() const { return b_.matrices().first.rows; }
  [[nodiscard]] std::int64_t k() const { return a_.shape.back(); }
  [[nodiscard]] bool has_scales() const { return !scales_description().empty(); }
  // M, less the rows that are in no group.
  [[nodiscard]] std::int64_t used_rows() const;

  // Of the output's first rows and columns, in every product of a batch.
  [[nodiscard]] std::vector<std::int64_t> output_shape(std::int64_t rows, std::int64_t cols) const;
  [[nodiscard]] DType usual_output_type() const;

  // Such as "hopper arithmetic (tf32), split_k 4". Ordered options must name the arithmetic.
  [[nodiscard]] std::string describe(const GemmOptions& options) const;
  // Empty, or such as ", row scales for a".
  [[nodiscard]] std::string scales_description() const { return scale_a_.description + scale_b_.description; }
  void print_notes() const;

  // Computes as many rows and columns as `out` has. The options get the file's bias and scales.
  void multiply(const Context& context, const PlacedTensor& out, GemmOptions options) const;

 private:
  // Of a batch, or the groups.
  [[nodiscard]] std::int64_t products() const;

  support::Device device_;
  PlacedTensor a_;
  PlacedTensor b_;
  LoadedScale scale_a_;
  LoadedScale scale_b_;
  std::optional<PlacedTensor> bias_;
  std::optional<std::vector<std::int32_t>> group_ends_;
};

}  // namespace repro::check
