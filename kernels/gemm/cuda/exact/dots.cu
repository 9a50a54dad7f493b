// Outputs of an exact GEMM straight from their rows, one for each warp: in two words, and if that leaves a
// doubt, in integers. Where a long list is full of such doubts, each lane takes an output.
#include <algorithm>

#include "kernels/gemm/cuda/exact/lines.cuh"
#include "repro/detail/block_sum.cuh"

namespace repro::cuda {
namespace {

constexpr int kDotStep = 32 * kRunLength;

struct DotParams {
  GemmProblem problem;
  Doubts doubts;
  std::uint64_t* recomputed;
  std::int64_t lanes;  // that the GPU runs at once
};

template <class Real>
constexpr int kWarpsPerSm = sizeof(Real) == 8 ? 8 : 24;

// What one output is made from, and where it goes.
struct Dot {
  __device__ __forceinline__ Dot(const GemmProblem& problem, const OutputLine& place, std::int64_t col)
      : a(problem.a, place.product == 0 ? 0 : place.product / problem.a.repeat, place.row, problem.k),
        b(problem.b, place.product == 0 ? 0 : place.product / problem.b.repeat, col, problem.k),
        result(exact_output_at(problem.out.at(place.product), place.row, col)) {}

  InputRow a;
  InputRow b;
  ReduceOutput result;
};

// Calls `visit` with the runs of pairs that start `step` apart, from `begin` to `end`, and then with some
// zeros.
template <class Real>
__device__ __forceinline__ void for_each_pair(const InputRow& a, const InputRow& b, std::int64_t begin,
                                              std::int64_t end, int step, const auto& visit) {
  for (std::int64_t k = begin; k < end; k += step) {
    Real x[kRunLength];
    Real y[kRunLength];
    a.load(x, k);
    b.load(y, k);
#pragma unroll
    for (int i = 0; i < kRunLength; ++i) visit(x[i], y[i]);
  }
}

// The same for this lane's share of whole rows of like elements. Several loads are under way at once.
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
    for_each_pair<double>(a, b, threadIdx.x * kRunLength, a.length, kDotStep, add);
  }
  for (int distance = 16; distance > 0; distance /= 2) {
    const auto of_neighbour = [&](double value) { return __shfl_down_sync(~0U, value, distance); };
    sum = sum + arith::Enclosure{of_neighbour(sum.head), of_neighbour(sum.low), of_neighbour(sum.high)};
  }
  return sum;
}

// It lives in shared memory. The whole warp calls each function together.
template <class Real>
class IntegerDots {
 public:
  __device__ __noinline__ void finish_together(const Dot& dot) {
    constexpr std::int64_t kRange = std::int64_t{32} * Table::kTermsBetweenFlushes;
    static_assert(kRange % kDotStep == 0);
    table_.clear();
    for (std::int64_t begin = 0; begin < dot.a.length; begin += kRange) {
      for_each_pair<Real>(dot.a, dot.b, begin + threadIdx.x * kRunLength, min(begin + kRange, dot.a.length),
                          kDotStep,
                          [&](Real x, Real y) { table_.add(detail::term_of(x) * detail::term_of(y)); });
      table_.flush();
    }
    if (threadIdx.x == 0) dot.result.finish_exact(0, table_.total, room_);
    __syncthreads();
  }

  // Takes the `count` listed outputs from `first` on. That spares adding up the lanes, and rounds all at
  // once.
  __device__ __noinline__ void finish_one_each(const GemmProblem& problem, const std::uint32_t* first,
                                               int count) {
    constexpr std::int64_t kRange = Table::kTermsBetweenFlushes;
    static_assert(kRange % kRunLength == 0);
    const int lane = static_cast<int>(threadIdx.x);
    const std::uint32_t index = first[min(lane, count - 1)];
    const std::int64_t line = index / problem.out.cols;
    OutputLine place(problem, __shfl_sync(~0U, line, 0));
    for (int owner = 1; owner < 32; ++owner) {
      const OutputLine owners(problem, __shfl_sync(~0U, line, owner));
      if (owner == lane) place = owners;
    }
    const Dot dot(problem, place, index % problem.out.cols);
    table_.clear();
    Sum total{};
    Real probe = 0;  // until an input is not finite
    for (std::int64_t begin = 0; begin < problem.k; begin += kRange) {
      // The digits of a special term stay within the table, and its sum ignores them.
      const auto add = [&](Real x, Real y) {
        table_.add_finite(detail::term_of(x) * detail::term_of(y));
        probe = fma(x, Real{0}, fma(y, Real{0}, probe));
      };
      for_each_pair<Real>(dot.a, dot.b, begin, min(begin + kRange, problem.k), kRunLength, add);
      table_.flush_lane_to(total);
    }
    if (probe != 0) {
      for_each_pair<Real>(dot.a, dot.b, 0, problem.k, kRunLength, [&](Real x, Real y) {
        total.specials |= (detail::term_of(x) * detail::term_of(y)).specials;
      });
    }
    // Scaling needs the room, so then the lanes take turns.
    const int together = dot.result.scales() ? 1 : 32;
    for (int turn = 0; turn < count; turn += together) {
      if (lane >= turn && lane < min(turn + together, count)) dot.result.finish_exact(0, total, room_);
      __syncthreads();
    }
  }

 private:
  using Sum = detail::SumOf<dtype_of<Real>()>;
  using Table = detail::BlockSum<Sum, 32>;

  Table table_;
  ScaledSum room_;
};

// Real holds every input.
template <class Real>
__global__ void __launch_bounds__(32, ptx::fitting_blocks(kWarpsPerSm<Real>, 32))
    exact_dots(const __grid_constant__ DotParams params) {
  // An f64's integer is too large for a lane's stack.
  constexpr bool kLanesTakeOutputs = sizeof(Real) == 4;
  __shared__ IntegerDots<Real> integers;
  const GemmProblem& problem = params.problem;
  const Doubts& doubts = params.doubts;
  const bool listed = doubts.count != nullptr;
  ptx::follow_earlier_grid(false);
  const std::int64_t lines = output_lines(problem);
  const std::int64_t count = listed ? *doubts.count : lines * problem.out.cols;
  const auto add_recomputed = [&](std::int64_t outputs) {
    if (threadIdx.x == 0 && params.recomputed != nullptr)
      detail::AtomicUpdate::add(*params.recomputed, outputs);
  };
  if (listed && blockIdx.x == 0) add_recomputed(count);
  // Neighbours share a row of the larger operand.
  const bool goes_down = !listed && problem.products == 1 && lines < problem.out.cols;
  const std::int64_t along = goes_down ? lines : problem.out.cols;
  const int share = kLanesTakeOutputs && listed && count >= params.lanes ? 32 : 1;
  for (std::int64_t first = std::int64_t{blockIdx.x} * share; first < count; first += gridDim.x * share) {
    const std::int64_t end = min(first + share, count);
    for (std::int64_t item = first; item < end; ++item) {
      const std::int64_t index = listed ? doubts.outputs[item] : item;
      const OutputLine place(problem, goes_down ? index % along : index / along);
      if (place.product < 0) continue;
      const Dot dot(problem, place, goes_down ? index / along : index % along);
      const arith::Enclosure sum = enclose_dot<Real>(dot.a, dot.b);
      std::uint64_t bits = 0;
      const bool decided = threadIdx.x == 0 && dot.result.decide(dot.result.scale_part(0, sum, true), bits);
      if (decided) dot.result.store(0, bits);
      if (__any_sync(~0U, decided) != 0) continue;
      if (!listed) add_recomputed(1);
      if constexpr (kLanesTakeOutputs) {
        if (share > 1 && item == first) {
          integers.finish_one_each(problem, doubts.outputs + first, static_cast<int>(end - first));
          break;
        }
      }
      integers.finish_together(dot);
    }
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
  const DotParams params{problem, doubts, recomputed, std::int64_t{32} * kWarpsPerSm<float> * sms};
  // Starting a thousand blocks takes a microsecond, and most lists are short.
  const std::int64_t outputs = output_lines(problem) * problem.out.cols;
  const std::int64_t blocks =
      std::min(doubts.count == nullptr ? outputs : sms + outputs / 64, kBlocksPerSm * sms);
  return launch_kernel(dots_kernel(problem.a.dtype), &params, {static_cast<int>(blocks), 32}, queue);
}

}  // namespace repro::cuda
