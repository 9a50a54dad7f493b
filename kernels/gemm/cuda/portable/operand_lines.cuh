#pragma once

#include <algorithm>
#include <cstdlib>

#include "kernels/cuda/divisor.hpp"
#include "kernels/gemm/cuda/common/layout.hpp"

namespace repro::cuda {

// An operand as lines in memory: its rows if k is the nearer stride, else its columns.
struct OperandLines {
  OperandLines(const GemmProblem& problem, const Operand& source)
      : operand(source),
        repeat(std::min(source.repeat, problem.products)),
        aligned(layout_of_lines(source) != Layout::scattered),
        k_major(aligned ? layout_of_lines(source) == Layout::k_major
                        : std::llabs(source.k_stride) <= std::llabs(source.row_stride)),
        line_stride(k_major ? source.row_stride : source.k_stride),
        element_stride(k_major ? source.k_stride : source.row_stride) {}

  [[nodiscard]] REPRO_HOST_DEVICE const void* matrix_of(std::uint32_t product) const {
    return operand.batch.address(operand.data, repeat.quotient(product));
  }
  [[nodiscard]] REPRO_HOST_DEVICE Scales scales_of(std::uint32_t product) const {
    return operand.scales.from(repeat.quotient(product));
  }
  // Whether a tile that starts here can move in whole pieces.
  [[nodiscard]] REPRO_HOST_DEVICE bool is_aligned_at(const void* tile) const {
    return aligned && reinterpret_cast<std::uintptr_t>(tile) % kPieceBytes == 0;
  }

  Operand operand;
  Divisor repeat;
  bool aligned;  // if the matrix's start is
  bool k_major;
  std::int64_t line_stride;
  std::int64_t element_stride;
};

// A warp's rows and columns of a stage.
struct WarpPlace {
  int row;
  int col;
};

template <PortableTile kTile>
__device__ __forceinline__ WarpPlace warp_place() {
  return {static_cast<int>(threadIdx.x / 32 % kTile.warps_down) * kTile.row_blocks * kFragmentRows,
          static_cast<int>(threadIdx.x / 32 / kTile.warps_down) * kTile.warp_width};
}

// A stage of the portable kernel has `start_fetch`, and replaces those of these that it needs.
struct StageHooks {
  // Before each of kSteps shares of the products of an earlier stage.
  template <int kSteps>
  REPRO_HOST_DEVICE void continue_fetch(int /*step*/) const {}
  // After them.
  REPRO_HOST_DEVICE void finish_fetch(std::byte* /*stage*/) const {}
  // Ends a fetch that `continue_fetch` takes part in.
  REPRO_HOST_DEVICE void stop_fetching() const {}
  // Whether `repeat_fetch` can stand in for `start_fetch` of the next whole stage, in fewer instructions.
  [[nodiscard]] REPRO_HOST_DEVICE static bool can_repeat() { return false; }
  REPRO_HOST_DEVICE void repeat_fetch(int /*to_target*/) const {}
  // Once this thread's copies have landed.
  REPRO_HOST_DEVICE void complete(std::byte* /*stage*/, std::int64_t /*k*/, std::int64_t /*end_k*/) const {}
};

}  // namespace repro::cuda
