// A small or thin exact GEMM of 16-bit or f32 inputs on sm_90's f64 tensor cores, where products are exact.
// The order of k is free, so each lane loads its factors straight from the rows.
#include <algorithm>

#include "kernels/gemm/cuda/exact/lines.cuh"
#include "kernels/ptx/mma.cuh"

namespace repro::cuda {
namespace {

// They share a tile, and take turns along k.
constexpr int kWarps = 8;
constexpr int kWarpDepth = 4 * kRunLength;
constexpr int kRowBands = kF64TileSide / 8;

struct F64Params {
  GemmProblem problem;
  Doubts doubts;
  bool swapped;           // so doubts are numbered down the columns
  double relative_error;  // to the product of the norms
};

// Eight lines for each band, of which a lane reads one.
template <class Element, int kBands>
class Lines {
 public:
  __device__ __forceinline__ Lines(const Operand& operand, std::int64_t product, std::int64_t first,
                                   std::int64_t count, std::int64_t k)
      : row_(operand, product == 0 ? 0 : product / operand.repeat, 0, k) {
#pragma unroll
    for (int band = 0; band < kBands; ++band)
      starts_[band] = min(first + band * 8 + threadIdx.x % 32 / 4, count - 1) * operand.row_stride;
  }

  __device__ __forceinline__ void fetch(std::int64_t k) {
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      InputRow row = row_;
      row.data = static_cast<const Element*>(row.data) + starts_[band];
      runs_[band] = row.template fetch<Element>(k);
    }
  }

  // Each element is taken once.
  __device__ __forceinline__ double take(int band, int i) {
    const double value = row_.widen(runs_[band][i]);
    squares_[band] = arith::fma_up(value, value, squares_[band]);
    return value;
  }

  __device__ __forceinline__ void publish_squares(double* squares) const {
#pragma unroll
    for (int band = 0; band < kBands; ++band) {
      double square = squares_[band];
      for (const int distance : {1, 2})
        square = arith::add_up(square, __shfl_xor_sync(~0U, square, distance));
      if (threadIdx.x % 4 == 0) squares[band * 8 + threadIdx.x % 32 / 4] = square;
    }
  }

 private:
  InputRow row_;
  std::int64_t starts_[kBands];
  Run<Element> runs_[kBands];
  double squares_[kBands] = {};
};

template <class Element, int kCols>
__global__ void __launch_bounds__(32 * kWarps, kCols == 8 ? 2 : 1)
    exact_on_f64_cores(const __grid_constant__ F64Params params) {
  constexpr int kColBands = kCols / 8;
  constexpr int kLines = kF64TileSide + kCols;
  __shared__ double squares[kWarps][kLines];
  __shared__ double norms[kLines];
  __shared__ double parts[kWarps][kFragmentRows][kCols + 1];

  const GemmProblem& problem = params.problem;
  const auto across = static_cast<unsigned>(arith::ceil_div<std::int64_t>(problem.out.cols, kCols));
  const auto down = static_cast<unsigned>(arith::ceil_div<std::int64_t>(problem.out.rows, kF64TileSide));
  const std::int64_t product = blockIdx.x / across / down;
  const std::int64_t first_row = blockIdx.x / across % down * kF64TileSide;
  const std::int64_t first_col = blockIdx.x % across * kCols;
  const int warp = static_cast<int>(threadIdx.x / 32);
  const int lane = static_cast<int>(threadIdx.x % 32);
  ptx::follow_earlier_grid(false);

  Lines<Element, kRowBands> a(problem.a, product, first_row, problem.out.rows, problem.k);
  Lines<Element, kColBands> b(problem.b, product, first_col, problem.out.cols, problem.k);
  double sums[kRowBands / 2][kColBands][4] = {};
  for (std::int64_t k = warp * kWarpDepth; k < problem.k; k += kWarps * kWarpDepth) {
    a.fetch(k + lane % 4 * kRunLength);
    b.fetch(k + lane % 4 * kRunLength);
#pragma unroll
    for (int i = 0; i < kRunLength; i += 2) {
      double y[kColBands][2];
#pragma unroll
      for (int band = 0; band < 2 * kColBands; ++band) y[band / 2][band % 2] = b.take(band / 2, i + band % 2);
#pragma unroll
      for (int band = 0; band < kRowBands; band += 2) {
        const double x[]{a.take(band, i), a.take(band + 1, i), a.take(band, i + 1), a.take(band + 1, i + 1)};
#pragma unroll
        for (int col = 0; col < kColBands; ++col) ptx::mma_f64(sums[band / 2][col], x, y[col]);
      }
    }
  }

  a.publish_squares(squares[warp]);
  b.publish_squares(squares[warp] + kF64TileSide);
  __syncthreads();
  if (threadIdx.x < kLines) {
    double square = 0;
    for (const auto& of_warp : squares) square = arith::add_up(square, of_warp[threadIdx.x]);
    norms[threadIdx.x] = arith::root_up(square);
  }
  const Output out = problem.out.at(product);
#pragma unroll 1
  for (int half = 0; half < 2; ++half) {
    if (half == 1) __syncthreads();
#pragma unroll
    for (int i = 0; i < 4 * kColBands; ++i) {
      parts[warp][lane / 4 + i % 4 / 2 * 8][i / 4 * 8 + lane % 4 * 2 + i % 2] =
          half == 0 ? sums[0][i / 4][i % 4] : sums[1][i / 4][i % 4];
    }
    __syncthreads();
#pragma unroll 1
    for (unsigned item = threadIdx.x; item < kFragmentRows * kCols; item += 32 * kWarps) {
      const unsigned part_row = params.swapped ? item % kFragmentRows : item / kCols;
      const unsigned part_col = params.swapped ? item / kFragmentRows : item % kCols;
      const std::int64_t row = first_row + half * kFragmentRows + part_row;
      const std::int64_t col = first_col + part_col;
      if (row >= out.rows || col >= out.cols) continue;
      double sum = 0;
      for (const auto& of_warp : parts) sum += of_warp[part_row][part_col];
      const double reach = arith::fma_up(arith::fma_up(params.relative_error, norms[row - first_row], 0),
                                         norms[kF64TileSide + part_col], 0);
      store_or_doubt(
          exact_output_at(out, row, col),
          arith::Interval{arith::add_down(sum, -reach), arith::add_up(sum, reach)}, params.doubts,
          product * out.rows * out.cols + (params.swapped ? col * out.rows + row : row * out.cols + col));
    }
  }
}

const void* f64_cores_kernel(int input_bytes, int cols) {
  constexpr int kWide = kF64TileSide;
  return reinterpret_cast<const void*>(
      input_bytes == 4 ? (cols == kWide ? exact_on_f64_cores<float, kWide> : exact_on_f64_cores<float, 8>)
      : cols == kWide  ? exact_on_f64_cores<std::uint16_t, kWide>
                       : exact_on_f64_cores<std::uint16_t, 8>);
}

}  // namespace

cudaError_t prepare_f64_cores() {
  return load_kernels({f64_cores_kernel(2, 8), f64_cores_kernel(2, kF64TileSide), f64_cores_kernel(4, 8),
                       f64_cores_kernel(4, kF64TileSide)});
}

cudaError_t launch_on_f64_cores(const GemmProblem& problem, const Doubts& doubts, const Queue& queue) {
  const bool swapped = problem.out.rows < problem.out.cols;
  // No product passes through more additions. Each errs by at most 2^-53 of its result, and twice their sum
  // covers the higher orders.
  const auto additions = arith::ceil_div<std::int64_t>(problem.k, kWarps * kWarpDepth) * kWarpDepth + kWarps;
  const F64Params params{swapped ? problem.swapped() : problem, doubts, swapped,
                         static_cast<double>(additions) * 0x1p-52};
  const Output& out = params.problem.out;
  const int cols = f64_tile_cols(out.cols);
  const std::int64_t blocks = problem.products * arith::ceil_div<std::int64_t>(out.rows, kF64TileSide) *
                              arith::ceil_div<std::int64_t>(out.cols, cols);
  return launch_kernel(f64_cores_kernel(size_of(problem.a.dtype), cols), &params,
                       {static_cast<int>(blocks), 32 * kWarps}, queue);
}

}  // namespace repro::cuda
