// From a caller's arguments to calls of attention that kernels can trust.
#pragma once

#include <optional>

#include "src/core/attention/arguments.hpp"

namespace repro::core {

struct AttentionCall : HeadsArguments {
  // It is the backward pass if there are gradients.
  AttentionCall(const ConstHeadsView& queries, const ConstHeadsView& keys, const ConstHeadsView& values,
                const ConstHeadsView& out, const AttentionGradients* given_gradients,
                const AttentionOptions& options, Arithmetic tensor_cores);

  // Refuses the lengths and pages that a GPU would move into range.
  void check_arrays_on_host() const;

  AttentionProblem problem;
  std::optional<GradientViews> gradients;

 private:
  void take_inputs(const ConstHeadsView& queries, const ConstHeadsView& keys, const ConstHeadsView& values);
  void take_sequences(const Sequences& sequences);
  void take_scores(const AttentionOptions& options);
  StridedHeads<const void> read_scores(const char* name, const ConstScoresView& view);
  void take_numbers(const AttentionOptions& options);
  void choose_arithmetic(const AttentionOptions& options, Arithmetic tensor_cores);
  StridedHeads<void> take_result(const char* name, const ConstHeadsView& view, std::int64_t width);
  void take_gradients(const AttentionGradients& given);
  [[nodiscard]] DType working_type() const;
  [[nodiscard]] HeadsShape query_shape(std::int64_t width) const;
};

struct CacheCall : HeadsArguments {
  CacheCall(const ConstHeadsView& keys, const ConstHeadsView& values, const HeadsView& key_cache,
            const HeadsView& value_cache, const ConstVectorView& slots, const CacheOptions& options);

  void check_slots_on_host() const;

  CacheProblem problem;
};

}  // namespace repro::core
