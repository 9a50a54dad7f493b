// The sum of the ranks' partials. A thread takes a run of a row where the layout allows, else one element.
#include <algorithm>

#include "kernels/partials/cuda/launch.hpp"
#include "kernels/partials/cuda/partial_run.cuh"
#include "kernels/ptx/grid.cuh"

namespace repro::cuda {
namespace {

constexpr int kPartialThreads = 256;
constexpr int kPartialBlocksPerSm = 4;
constexpr int kMostPackedPartials = 1024;

// An epilogue's instructions are mostly spent once for a run, so f32 takes two packs where registers allow.
REPRO_HOST_DEVICE constexpr int run_length(DType dtype, Mode mode) {
  return (size_of(dtype) == 4 && mode == Mode::ordered ? 2 : 1) * kPieceBytes / size_of(dtype);
}

struct PartialsParams {
  CombineProblem problem;
  std::int64_t runs;  // from the problem's first element on, if the partials' addresses allow
  bool is_plain;
};

// Steps through a matrix along its rows, and divides only to start.
class Place {
 public:
  __device__ __forceinline__ Place(const Output& out, std::int64_t element)
      : row(out.rows == 1 ? 0 : element / out.cols), col(element - row * out.cols) {}

  __device__ __forceinline__ void advance(const Place& step, std::int64_t cols) {
    const bool wraps = col + step.col >= cols;
    row += step.row + (wraps ? 1 : 0);
    col += step.col - (wraps ? cols : 0);
  }

  std::int64_t row;
  std::int64_t col;
};

template <DType kType, Mode kMode, int kCount>
__device__ __forceinline__ void add_runs(const PartialsParams& params, const void* const* starts,
                                         std::int64_t begin, std::int64_t end) {
  const Output& out = params.problem.product.out;
  const std::int64_t stride = std::int64_t{gridDim.x} * blockDim.x * kCount;
  std::int64_t element = begin + (std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * kCount;
  if (element >= end) return;
  const Place step(out, stride);
  Place place(out, element);
#pragma unroll 1
  for (; element < end; element += stride, place.advance(step, out.cols)) {
    const PartialRun<kType, kCount> run(params.problem, starts, place.row, place.col);
    if constexpr (kMode == Mode::ordered) {
      run.add_in_tree(params.is_plain);
    } else {
      run.add_exactly();
    }
  }
}

template <DType kType, Mode kMode>
__global__ void __launch_bounds__(kPartialThreads, kPartialBlocksPerSm)
    combine_partials(const __grid_constant__ PartialsParams params) {
  constexpr int kCount = run_length(kType, kMode);
  __shared__ const void* starts[kMostPackedPartials];
  const CombineProblem& problem = params.problem;
  const bool reads_pointers = problem.partials.batch.pointers != nullptr;
  if (reads_pointers) ptx::follow_earlier_grid(false);
  std::uintptr_t addresses = 0;
#pragma unroll 1
  for (auto i = static_cast<int>(threadIdx.x); params.runs > 0 && i < problem.partials.count;
       i += static_cast<int>(blockDim.x)) {
    starts[i] = problem.partials.at(i);
    addresses |= reinterpret_cast<std::uintptr_t>(starts[i]);
  }
  const bool are_aligned = __syncthreads_or(addresses % kPieceBytes != 0) == 0;
  const std::int64_t runs_end = problem.begin + (are_aligned ? params.runs * kCount : 0);
  if (!reads_pointers) ptx::follow_earlier_grid(false);
  add_runs<kType, kMode, kCount>(params, starts, problem.begin, runs_end);
  add_runs<kType, kMode, 1>(params, starts, runs_end, problem.end);
}

template <DType kType>
const void* partials_kernel(Mode mode) {
  if constexpr (kType != DType::i32) {
    if (mode == Mode::exact) return reinterpret_cast<const void*>(combine_partials<kType, Mode::exact>);
  }
  return reinterpret_cast<const void*>(combine_partials<kType, Mode::ordered>);
}

const void* partials_kernel(DType dtype, Mode mode) {
  switch (dtype) {
    case DType::f16: return partials_kernel<DType::f16>(mode);
    case DType::bf16: return partials_kernel<DType::bf16>(mode);
    case DType::f32: return partials_kernel<DType::f32>(mode);
    case DType::f64: return partials_kernel<DType::f64>(mode);
    default: return partials_kernel<DType::i32>(mode);
  }
}

// Whether every run lies within a row, and is aligned in c. The kernel looks at the partials' addresses.
bool suits_runs(const CombineProblem& problem, int count) {
  const Output& out = problem.product.out;
  const StridedMatrix<const void>& layout = problem.partials.first;
  const std::int64_t offsets =
      problem.begin | (out.rows > 1 ? out.cols | out.c.row_stride | layout.row_stride : 0);
  const int store_bytes = std::min(kPieceBytes, count * size_of(out.c.dtype));
  return problem.partials.count <= kMostPackedPartials && out.c.col_stride == 1 && layout.col_stride == 1 &&
         offsets % count == 0 && reinterpret_cast<std::uintptr_t>(out.c.data) % store_bytes == 0;
}

}  // namespace

cudaError_t prepare_combine_partials() {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64, DType::i32}) {
    const cudaError_t status =
        load_kernels({partials_kernel(dtype, Mode::ordered), partials_kernel(dtype, Mode::exact)});
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t launch_combine_partials(const CombineProblem& problem, int sms, const Queue& queue) {
  const DType dtype = problem.partials.first.dtype;
  const int count = run_length(dtype, problem.mode);
  const std::int64_t elements = problem.end - problem.begin;
  const PartialsParams params{problem, suits_runs(problem, count) ? elements / count : 0, problem.is_plain()};
  const std::int64_t items = params.runs > 0 ? params.runs : elements;
  // Smaller blocks spread a short sum over all the SMs.
  LaunchShape shape =
      striding_over(items, items < sms * kPartialThreads ? kPartialThreads / 4 : kPartialThreads);
  // Several waves even out the SMs' speeds, but with few partials a block's start costs more than that gains.
  const int waves = problem.partials.count < kPartialsInFlight ? 1 : 8;
  shape.blocks = std::min(shape.blocks, sms * kPartialBlocksPerSm * waves);
  return launch_kernel(partials_kernel(dtype, problem.mode), &params, shape, queue);
}

}  // namespace repro::cuda
