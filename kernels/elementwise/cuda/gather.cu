// Gathering rows. A thread takes a few units of a row, spread so that neighbouring threads take neighbours.
#include "kernels/cuda/elements.cuh"
#include "kernels/elementwise/cuda/launch.hpp"
#include "kernels/ptx/grid.cuh"

namespace repro::cuda {
namespace {

constexpr int kGatherThreads = 128;
constexpr int kUnitsInFlight = 4;

// The bits of an element of a row that the table lacks.
__device__ __forceinline__ std::uint64_t outside_bits(const GatherProblem& problem) {
  return problem.zero_outside ? 0 : ~std::uint64_t{0} >> (65 - 8 * size_of(problem.out.dtype));
}

// 16 bytes, for aligned rows of one type.
struct PieceUnits {
  using Unit = ulonglong2;

  __host__ __device__ static std::int64_t in_row(const GatherProblem& problem) {
    return problem.width * size_of(problem.out.dtype) / kPieceBytes;
  }
  template <class Void>
  __device__ static auto* start(const StridedMatrix<Void>& matrix, std::int64_t row) {
    return moved_by(matrix.data, row * matrix.row_stride * size_of(matrix.dtype));
  }
  __device__ static Unit outside(const GatherProblem& problem) {
    std::uint64_t bits = outside_bits(problem);
    for (int filled = 8 * size_of(problem.out.dtype); filled < 64; filled *= 2) bits |= bits << filled;
    return {bits, bits};
  }
  __device__ static Unit load(const GatherProblem& problem, std::int64_t row, std::int64_t unit) {
    return static_cast<const Unit*>(start(problem.table, row))[unit];
  }
  __device__ static void store(const GatherProblem& problem, std::int64_t row, std::int64_t unit,
                               Unit value) {
    static_cast<Unit*>(start(problem.out, row))[unit] = value;
  }
};

// One element, as the output's bits.
struct ElementUnits {
  using Unit = std::uint64_t;

  __host__ __device__ static std::int64_t in_row(const GatherProblem& problem) { return problem.width; }
  __device__ static Unit outside(const GatherProblem& problem) { return outside_bits(problem); }
  __device__ static Unit load(const GatherProblem& problem, std::int64_t row, std::int64_t col) {
    const StridedMatrix<const void>& table = problem.table;
    const std::int64_t index = table.index(row, col);
    if (table.dtype != problem.out.dtype)
      return arith::round_to_bits(load_as_f64(table.data, table.dtype, index), problem.out.dtype);
    if (table.dtype == DType::f64) return static_cast<const std::uint64_t*>(table.data)[index];
    if (table.dtype == DType::f32) return static_cast<const std::uint32_t*>(table.data)[index];
    return static_cast<const std::uint16_t*>(table.data)[index];
  }
  __device__ static void store(const GatherProblem& problem, std::int64_t row, std::int64_t col, Unit bits) {
    arith::store_bits(problem.out.data, problem.out.dtype, problem.out.index(row, col), bits);
  }
};

template <class Units>
__global__ void __launch_bounds__(kGatherThreads) gather_rows(const __grid_constant__ GatherProblem problem) {
  const std::int64_t units = Units::in_row(problem);
  const auto threads_for_row = arith::ceil_div<std::int64_t>(units, kUnitsInFlight);
  ptx::follow_earlier_grid(false);
  for (std::int64_t thread = std::int64_t{blockIdx.x} * kGatherThreads + threadIdx.x;
       thread < problem.indices.size * threads_for_row; thread += std::int64_t{gridDim.x} * kGatherThreads) {
    const std::int64_t place = thread / threads_for_row;
    const std::int64_t first = thread - place * threads_for_row;
    const std::int64_t row = load_index(problem.indices, place);
    typename Units::Unit values[kUnitsInFlight] = {};
#pragma unroll
    for (int i = 0; i < kUnitsInFlight; ++i) {
      const std::int64_t unit = first + i * threads_for_row;
      if (unit < units && problem.has_row(row)) values[i] = Units::load(problem, row, unit);
    }
    if (!problem.has_row(row)) {
#pragma unroll
      for (auto& value : values) value = Units::outside(problem);
    }
#pragma unroll
    for (int i = 0; i < kUnitsInFlight; ++i) {
      const std::int64_t unit = first + i * threads_for_row;
      if (unit < units) Units::store(problem, place, unit, values[i]);
    }
  }
}

template <class Units>
cudaError_t launch_gather_in(const GatherProblem& problem, const Queue& queue) {
  const std::int64_t threads =
      problem.indices.size * arith::ceil_div<std::int64_t>(Units::in_row(problem), kUnitsInFlight);
  return launch_kernel(reinterpret_cast<const void*>(gather_rows<Units>), &problem,
                       striding_over(threads, kGatherThreads), queue);
}

}  // namespace

cudaError_t prepare_gather() {
  return load_kernels({reinterpret_cast<const void*>(gather_rows<PieceUnits>),
                       reinterpret_cast<const void*>(gather_rows<ElementUnits>)});
}

cudaError_t launch_gather(const GatherProblem& problem, const Queue& queue) {
  const int piece = kPieceBytes / size_of(problem.out.dtype);
  const auto is_aligned = [piece](const auto& matrix) {
    return matrix.col_stride == 1 && matrix.row_stride % piece == 0 && has_aligned_starts(matrix.data, {});
  };
  const bool in_pieces = problem.table.dtype == problem.out.dtype && problem.width % piece == 0 &&
                         is_aligned(problem.table) && is_aligned(problem.out);
  return in_pieces ? launch_gather_in<PieceUnits>(problem, queue)
                   : launch_gather_in<ElementUnits>(problem, queue);
}

}  // namespace repro::cuda
