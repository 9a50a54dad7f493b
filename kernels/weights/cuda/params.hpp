// What the kernels of quantised weights are given, and the functions that load and queue them.
#pragma once

#include <cuda.h>

#include "kernels/cuda/launch.hpp"
#include "kernels/gemm/cuda/common/schedule.hpp"
#include "kernels/weights/cuda/plan.hpp"
#include "kernels/weights/problem.hpp"

namespace repro::cuda {

struct WeightsParams {
  WeightsParams(const weights::ProductProblem& problem, const WeightsPlan& chosen, int sms,
                int shared_bytes_per_sm, bool has_tma, void* scratch);

  [[nodiscard]] int ring_bytes() const { return stages * stage_bytes + plan.other_shared_bytes(); }

  [[nodiscard]] REPRO_HOST_DEVICE ActivationPart* activations_at(std::int64_t part, std::int64_t row) const {
    return activations + part * out.rows + row;
  }

  CUtensorMap a_map = {};
  weights::Packed weights;
  Operand a;
  Output out;
  Groups groups;
  Schedule<std::uint32_t> schedule;  // its rows are a's, and its columns the weights' rows
  int runs = 0;
  WeightsPlan plan;
  int blocks = 0;
  int stages = 0;
  int stage_bytes = 0;
  bool has_a_map = false;
  bool has_aligned_a = false;
  bool stores_pairs = false;  // each even column of c and the next are one aligned access
  bool reads_weights_once = false;
  ActivationPart* activations = nullptr;  // for GGUF: part 0 of each row, then part 1, and so on
  int parts = 0;
};

cudaError_t launch_packing(const weights::PackProblem& problem, const Queue& queue);
cudaError_t launch_weight_decoding(const weights::DecodeProblem& problem, const Queue& queue);
cudaError_t launch_hopper_weights(const WeightsParams& params, const Queue& queue);
cudaError_t launch_weights_relay(const WeightsParams& params, const Queue& queue);
cudaError_t launch_portable_weights(const WeightsParams& params, const Queue& queue);
// The products with GGUF's blocks follow this one.
cudaError_t launch_quantising(const WeightsParams& params, const Queue& queue);
cudaError_t launch_thin_blocks(const WeightsParams& params, const Queue& queue);
cudaError_t launch_wide_blocks(const WeightsParams& params, const Queue& queue);
cudaError_t launch_tiled_blocks(const WeightsParams& params, const Queue& queue);

cudaError_t prepare_weight_conversions();
cudaError_t prepare_hopper_weights(int shared_bytes_per_block);
cudaError_t prepare_weights_relay(int shared_bytes_per_block);
cudaError_t prepare_portable_weights(int shared_bytes_per_block);
cudaError_t prepare_thin_blocks(int shared_bytes_per_block);
cudaError_t prepare_wide_blocks(int shared_bytes_per_block);
cudaError_t prepare_tiled_blocks(int shared_bytes_per_block);

}  // namespace repro::cuda
