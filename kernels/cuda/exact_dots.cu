// Outputs of an exact GEMM straight from their rows, one for each warp: in two words, and if that leaves a
// doubt, in integers.
#include <algorithm>

#include "kernels/cuda/exact_lines.cuh"
#include "repro/detail/block_sum.cuh"

namespace repro::cuda {
namespace {

constexpr int kDotStep = 32 * kRunLength;

struct DotParams {
  GemmProblem problem;
  Doubts doubts;
  std::uint64_t* recomputed;
};

// Calls `visit` with this lane's share of the pairs from `begin` to `end`, and then with some zeros.
__device__ __forceinline__ void for_each_pair(const InputRow& a, const InputRow& b, std::int64_t begin,
                                              std::int64_t end, const auto& visit) {
  for (std::int64_t k = begin + threadIdx.x * kRunLength; k < end; k += kDotStep) {
    double x[kRunLength];
    double y[kRunLength];
    a.load(x, k);
    b.load(y, k);
#pragma unroll
    for (int i = 0; i < kRunLength; ++i) visit(x[i], y[i]);
  }
}

// The same for whole rows of like elements. Several loads are under way at once.
template <class Element>
__device__ __forceinline__ void for_each_like_pair(const InputRow& a, const InputRow& b, const auto& visit) {
  constexpr int kRuns = 8 / sizeof(Element);
  for (std::int64_t k = threadIdx.x * kRunLength; k < a.length; k += kRuns * kDotStep) {
    Run<Element> x[kRuns];
    Run<Element> y[kRuns];
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      x[run] = a.fetch<Element>(k + run * kDotStep);
      y[run] = b.fetch<Element>(k + run * kDotStep);
    }
#pragma unroll
    for (int i = 0; i < kRuns * kRunLength; ++i)
      visit(a.widen(x[i / kRunLength][i % kRunLength]), b.widen(y[i / kRunLength][i % kRunLength]));
  }
}

// Lane 0 gets the whole.
template <class Real>
__device__ __forceinline__ arith::Enclosure enclose_dot(const InputRow& a, const InputRow& b) {
  arith::Enclosure sum{};
  // An f64 holds the product of narrower numbers.
  const auto add = [&](double x, double y) { sizeof(Real) == 8 ? sum.add_product(x, y) : sum.add(x * y); };
  if (sizeof(Real) == 8 || (a.dtype == DType::f32 && b.dtype == DType::f32)) {
    for_each_like_pair<Real>(a, b, add);
  } else if (size_of(a.dtype) == 2 && size_of(b.dtype) == 2) {
    for_each_like_pair<std::uint16_t>(a, b, add);
  } else {
    for_each_pair(a, b, 0, a.length, add);
  }
  for (int distance = 16; distance > 0; distance /= 2) {
    const auto of_neighbour = [&](double value) { return __shfl_down_sync(~0U, value, distance); };
    sum = sum + arith::Enclosure{of_neighbour(sum.head), of_neighbour(sum.low), of_neighbour(sum.high)};
  }
  return sum;
}

template <class Real>
__device__ __noinline__ void finish_in_integers(const InputRow& a, const InputRow& b,
                                                const ReduceOutput& result) {
  using Table = detail::BlockSum<detail::SumOf<dtype_of<Real>()>, 32>;
  constexpr std::int64_t kRange = std::int64_t{32} * Table::kTermsBetweenFlushes;
  static_assert(kRange % kDotStep == 0);
  __shared__ Table table;
  __shared__ ScaledSum room;
  table.clear();
  for (std::int64_t begin = 0; begin < a.length; begin += kRange) {
    for_each_pair(a, b, begin, min(begin + kRange, a.length), [&](double x, double y) {
      table.add(detail::term_of(static_cast<Real>(x)) * detail::term_of(static_cast<Real>(y)));
    });
    table.flush();
  }
  if (threadIdx.x == 0) result.finish_exact(0, table.total, room);
  __syncthreads();
}

// Real holds every input.
template <class Real>
__global__ void __launch_bounds__(32, sizeof(Real) == 8 ? 8 : 24)
    exact_dots(const __grid_constant__ DotParams params) {
  const GemmProblem& problem = params.problem;
  const Doubts& doubts = params.doubts;
  const bool listed = doubts.count != nullptr;
  ptx::follow_earlier_grid(false);
  const std::int64_t lines = output_lines(problem);
  const std::int64_t count = listed ? *doubts.count : lines * problem.out.cols;
  for (std::int64_t item = blockIdx.x; item < count; item += gridDim.x) {
    // Neighbours share a row of the larger operand.
    const bool goes_down = !listed && problem.products == 1 && lines < problem.out.cols;
    const std::int64_t index = listed ? doubts.outputs[item] : item;
    const std::int64_t along = goes_down ? lines : problem.out.cols;
    const OutputLine place(problem, goes_down ? index % along : index / along);
    const std::int64_t col = goes_down ? index / along : index % along;
    if (place.product < 0) continue;
    const auto row_of = [&](const Operand& operand, std::int64_t row) {
      return InputRow(operand, place.product == 0 ? 0 : place.product / operand.repeat, row, problem.k);
    };
    const InputRow a = row_of(problem.a, place.row);
    const InputRow b = row_of(problem.b, col);
    const ReduceOutput result = exact_output_at(problem.out.at(place.product), place.row, col);
    const arith::Enclosure sum = enclose_dot<Real>(a, b);
    std::uint64_t bits = 0;
    const bool decided = threadIdx.x == 0 && result.decide(result.scale_part(0, sum, true), bits);
    if (decided) result.store(0, bits);
    if (threadIdx.x == 0 && params.recomputed != nullptr && (listed || !decided)) {
      detail::AtomicUpdate::add(*params.recomputed, 1);
    }
    if (__any_sync(~0U, decided) == 0) finish_in_integers<Real>(a, b, result);
  }
}

__global__ void clear_doubts(const Doubts doubts) {
  ptx::follow_earlier_grid(false);
  *doubts.count = 0;
}

const void* dots_kernel(DType input) {
  return reinterpret_cast<const void*>(input == DType::f64 ? exact_dots<double> : exact_dots<float>);
}

}  // namespace

cudaError_t prepare_exact_dots() {
  return load_kernels(
      {dots_kernel(DType::f32), dots_kernel(DType::f64), reinterpret_cast<const void*>(clear_doubts)});
}

cudaError_t launch_clear(const Doubts& doubts, const Queue& queue) {
  return launch_kernel(reinterpret_cast<const void*>(clear_doubts), &doubts, {}, queue);
}

cudaError_t launch_exact_dots(const GemmProblem& problem, const Doubts& doubts, std::uint64_t* recomputed,
                              int sms, const Queue& queue) {
  constexpr std::int64_t kBlocksPerSm = 64;
  const DotParams params{problem, doubts, recomputed};
  // Starting a thousand blocks takes a microsecond, and most lists are short.
  const std::int64_t outputs = output_lines(problem) * problem.out.cols;
  const std::int64_t blocks =
      std::min(doubts.count == nullptr ? outputs : sms + outputs / 64, kBlocksPerSm * sms);
  return launch_kernel(dots_kernel(problem.a.dtype), &params, {static_cast<int>(blocks), 32}, queue);
}

}  // namespace repro::cuda
