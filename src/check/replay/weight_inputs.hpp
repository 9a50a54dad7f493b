// Quantised weights as a file gives them: a checkpoint's tensors, under the checkpoint's own names.
#pragma once

#include "kernels/weights/blocks.hpp"
#include "repro/weights.hpp"
#include "src/check/replay/operands.hpp"

namespace repro::check {

struct WeightFlags {
  std::string kind;                   // one of LoadedWeights::kinds, or empty for a plain b
  std::optional<std::int64_t> group;  // unset, the scales' shape decides
};

class LoadedWeights {
 public:
  static std::vector<std::string> kinds();
  static std::vector<std::string> names();

  // Packs them. `cols` is K, from which follow the bits of a code. The context must outlive this.
  LoadedWeights(const dumps::NamedTensors& file, const Context& context, support::Device device,
                const WeightFlags& flags, std::int64_t cols);

  [[nodiscard]] const PackedWeights& packed() const { return packed_; }
  [[nodiscard]] bool is_gguf() const { return weights::traits(packed_.layout.format).is_gguf(); }
  // [N, K], or [G, N, K].
  [[nodiscard]] std::vector<std::int64_t> shape() const;
  // The file's tensor that holds the codes.
  [[nodiscard]] const compare::TensorInfo& codes() const { return codes_; }
  // Such as "int4 weights in groups of 128".
  [[nodiscard]] std::string description() const;

  // It is computed at the first call, so every call must name one type.
  [[nodiscard]] const PlacedTensor& decoded(DType dtype) const;

 private:
  const Context& context_;
  support::Device device_;
  compare::TensorInfo codes_;
  bool has_experts_ = false;
  std::optional<support::Buffer> bytes_;
  PackedWeights packed_;
  mutable std::optional<PlacedTensor> decoded_;
};

}  // namespace repro::check
