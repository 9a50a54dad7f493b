// The elementwise kernels. Types and formulas are chosen as they run, which keeps the kernels few: all
// threads take the same branch, once for a whole run.
#include <algorithm>

#include "kernels/arith/elementary.hpp"
#include "kernels/batch.hpp"
#include "kernels/elementwise/cuda/launch.hpp"
#include "kernels/elementwise/cuda/runs.cuh"
#include "kernels/elementwise/math/settle.hpp"
#include "kernels/ptx/copy.cuh"
#include "kernels/ptx/grid.cuh"

namespace repro::cuda {
namespace {

using elementwise::Boundaries;
using elementwise::Formula;
using elementwise::ScalarLanes;
using Problem = ElementwiseProblem;

constexpr int kThreads = 128;
// Runs are numbered in 31 bits, with room for a grid that reaches past the last.
constexpr std::int64_t kMaxElementsInLaunch = std::int64_t{1} << 30;

// Each has a kernel for f32 outputs and one for 16-bit outputs.
enum class Family : std::uint8_t { arithmetic, function, pow, gated };

struct Params {
  Formula formula;
  Activation activation;
  bool may_round_twice;
  Boundaries<float> boundaries;
  double numbers[Problem::kOperands];  // for work in f64
  RunLayout layout;
};

template <int kCount>
using Floats = Elements<float, kCount>;

// A bit for each element.
template <int kCount>
__device__ __forceinline__ unsigned near_boundaries(const Params& params, const Floats<kCount>& estimates) {
  unsigned in_doubt = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (params.boundaries.are_near<ScalarLanes<float>>(estimates.at[i])) in_doubt |= 1U << i;
  }
  return in_doubt;
}

template <Formula kFormula, int kCount>
__device__ __forceinline__ Floats<kCount> in_f32(const Params& params, const Floats<kCount>& x,
                                                 const Floats<kCount>& y) {
  return Floats<kCount>::from([&](int i) {
    return elementwise::Estimates<ScalarLanes<float>>::of<kFormula>(x.at[i], y.at[i],
                                                                    params.boundaries.example);
  });
}

// Gives the elements that are in doubt for f32.
template <Formula kFormula, int kCount>
__device__ __forceinline__ unsigned in_f64(const Floats<kCount>& x, const Floats<kCount>& y,
                                           Floats<kCount>& results) {
  constexpr auto kBoundaries =
      Boundaries<double>::of(DType::f32, kFormula == Formula::pow ? elementwise::kPowEstimateMargin
                                                                  : elementwise::kF64EstimateMargin);
  unsigned in_doubt = 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const double estimate = elementwise::WideEstimates::of<kFormula>(x.at[i], y.at[i], kBoundaries.example);
    results.at[i] = static_cast<float>(estimate);
    if (kBoundaries.template are_near<ScalarLanes<double>>(estimate)) in_doubt |= 1U << i;
  }
  return in_doubt;
}

template <int kCount>
__device__ __forceinline__ Floats<kCount> gated(const Params& params, Floats<kCount> gate,
                                                const Floats<kCount>& up) {
  arith::with_activation(params.activation, [&](auto known) {
    gate = Floats<kCount>::from([&](int i) {
      return arith::Elementary<arith::OneLane<float>>::activate<decltype(known)::value>(gate.at[i]);
    });
  });
  if constexpr (kCount == 8) {
    if (params.layout.operands[Problem::kOut].dtype == DType::bf16) {
      gate = widen_halves<DType::bf16, kCount>(
          Halves<kCount>::from([&](int i) { return ptx::pack_bf16(gate.at[2 * i], gate.at[2 * i + 1]); }));
    } else {
      gate = widen_halves<DType::f16, kCount>(
          Halves<kCount>::from([&](int i) { return ptx::pack_f16(gate.at[2 * i], gate.at[2 * i + 1]); }));
    }
  }
  return Floats<kCount>::from([&](int i) { return gate.at[i] * up.at[i]; });
}

// Gives the elements that are in doubt. 16-bit results need no f64, except those of pow.
template <Family kFamily, int kCount>
__device__ __forceinline__ unsigned estimate(const Params& params, const Floats<kCount>& x,
                                             const Floats<kCount>& y, Floats<kCount>& results) {
  constexpr bool kIntoF32 = kCount == 4;
  unsigned in_doubt = 0;
  if constexpr (kFamily == Family::gated) {
    results = gated(params, x, y);
  } else if constexpr (kFamily == Family::arithmetic) {
    elementwise::with_arithmetic(params.formula,
                                 [&](auto known) { results = in_f32<decltype(known)::value>(params, x, y); });
    if (!kIntoF32 && params.may_round_twice) in_doubt = near_boundaries(params, results);
  } else {
    if constexpr (kFamily == Family::pow) {
      in_doubt = in_f64<Formula::pow>(x, y, results);
    } else {
      elementwise::with_formula<Formula::rsqrt, Formula::cube>(params.formula, [&](auto known) {
        if constexpr (kIntoF32) {
          in_doubt = in_f64<decltype(known)::value>(x, y, results);
        } else {
          results = in_f32<decltype(known)::value>(params, x, y);
        }
      });
    }
    if constexpr (!kIntoF32) in_doubt = near_boundaries(params, results);
  }
  return in_doubt;
}

// The inputs are loaded again, so that they need no registers in the meantime.
template <Family kFamily, class AnyRun>
__device__ __forceinline__ float settled(const Params& params, const AnyRun& run, int element) {
  const DType out = params.layout.operands[Problem::kOut].dtype;
  const float x = run.load_one(params.layout, Problem::kX, element);
  if constexpr (kFamily == Family::function) {
    return elementwise::settle_function(params.formula, x, out);
  } else {
    const float y = run.load_one(params.layout, Problem::kY, element);
    return kFamily == Family::pow ? elementwise::settle_pow(x, y, out)
                                  : elementwise::settle_arithmetic(params.formula, x, y, out);
  }
}

template <Family kFamily, class AnyRun, int kCount>
__device__ __forceinline__ void settle_and_store(const Params& params, const AnyRun& run,
                                                 Floats<kCount> results, unsigned in_doubt) {
  for (; in_doubt != 0; in_doubt &= in_doubt - 1) {
    const int element = __ffs(static_cast<int>(in_doubt)) - 1;
    if (!run.has(params.layout, element)) break;
    const float value = settled<kFamily>(params, run, element);
    results = Floats<kCount>::from([&](int i) { return i == element ? value : results.at[i]; });
  }
  run.store(params.layout, results);
}

template <Family kFamily, class AnyRun, int kCount>
__device__ __forceinline__ void finish(const Params& params, const AnyRun& run, const Floats<kCount>& x,
                                       const Floats<kCount>& y) {
  Floats<kCount> results;
  const unsigned in_doubt = estimate<kFamily>(params, x, y, results);
  settle_and_store<kFamily>(params, run, results, in_doubt);
}

template <Family kFamily, int kCount>
__global__ void __launch_bounds__(kThreads, ptx::fitting_blocks(kFamily == Family::pow ? 8 : 12, kThreads))
    two_inputs(const __grid_constant__ Params params) {
  const RunLayout& layout = params.layout;
  const Run<kCount> run(layout, blockIdx.x * kThreads + threadIdx.x);
  ptx::follow_earlier_grid(false);
  if (!run.has(layout, 0)) return;
  const auto x = run.load(layout, Problem::kX);
  const auto y = run.load(layout, Problem::kY);
  finish<kFamily>(params, run, run.widened(layout, Problem::kX, x), run.widened(layout, Problem::kY, y));
}

// One input alone would keep too few bytes in flight, so a thread loads a second run if the grid leaves any.
template <int kCount>
__global__ void __launch_bounds__(kThreads, 8) one_input(const __grid_constant__ Params params) {
  const RunLayout& layout = params.layout;
  const std::uint32_t first = blockIdx.x * kThreads + threadIdx.x;
  const std::uint32_t second = first + gridDim.x * kThreads;
  Run<kCount> run(layout, first);
  ptx::follow_earlier_grid(false);
  if (first >= layout.runs) return;
  auto loaded = run.load(layout, Problem::kX);
  typename Run<kCount>::Words waiting{};
  bool has_more = second < layout.runs;
  if (has_more) waiting = Run<kCount>(layout, second).load(layout, Problem::kX);
#pragma unroll 1
  for (;; has_more = false) {
    const Floats<kCount> x = run.widened(layout, Problem::kX, loaded);
    finish<Family::function>(params, run, x, x);
    if (!has_more) return;
    run = Run<kCount>(layout, second);
    loaded = waiting;
  }
}

// No function of a bf16 is so near a boundary of bf16 that its estimate rounds wrongly, even if the rough
// reciprocal and root are four units off. Rounding.OfEveryBf16 tries them all. So the only elements in doubt
// are angles that have no estimate.
__device__ __forceinline__ void finish_bf16(const Params& params, const DenseRun<DType::bf16>& run,
                                            const Floats<8>& x) {
  Floats<8> results;
  unsigned in_doubt = 0;
  elementwise::with_formula<Formula::rsqrt, Formula::cube>(params.formula, [&](auto known) {
    constexpr Formula kFormula = decltype(known)::value;
    results = in_f32<kFormula>(params, x, x);
    if constexpr (kFormula == Formula::sin || kFormula == Formula::cos) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (!(std::abs(x.at[i]) < elementwise::Estimates<ScalarLanes<float>>::kLargeAngle))
          in_doubt |= 1U << i;
      }
    }
  });
  settle_and_store<Family::function>(params, run, results, in_doubt);
}

constexpr int kMostDenseRuns = 4;  // for a thread

// A thread's later runs wait in shared memory, which keeps them in flight without registers.
template <DType kType>
__global__ void __launch_bounds__(kThreads, 8) one_dense_input(const __grid_constant__ Params params) {
  __shared__ RunPiece waiting[kMostDenseRuns - 1][kThreads];
  const RunLayout& layout = params.layout;
  const std::uint32_t step = gridDim.x * kThreads;
  std::uint32_t number = blockIdx.x * kThreads + threadIdx.x;
  ptx::follow_earlier_grid(false);
  if (number >= layout.runs) return;
  RunPiece loaded = *DenseRun<kType>(number).in(layout, Problem::kX);
#pragma unroll
  for (int i = 1; i < kMostDenseRuns; ++i) {
    const std::uint32_t later = number + i * step;
    ptx::copy_async_if<kPieceBytes>(later < layout.runs, ptx::shared_address(&waiting[i - 1][threadIdx.x]),
                                    DenseRun<kType>(later).in(layout, Problem::kX));
  }
  ptx::commit_copies();
#pragma unroll 1
  for (int i = 0;; ++i) {
    const DenseRun<kType> run(number);
    const auto x = run.widened(loaded);
    if constexpr (kType == DType::bf16) {
      finish_bf16(params, run, x);
    } else {
      finish<Family::function>(params, run, x, x);
    }
    number += step;
    if (number >= layout.runs) return;
    ptx::wait_for_copies<0>();
    loaded = waiting[i][threadIdx.x];
  }
}

constexpr int kF64RunLength = 4;

__global__ void __launch_bounds__(kThreads) arithmetic_in_f64(const __grid_constant__ Params params) {
  using Doubles = Elements<double, kF64RunLength>;
  const RunLayout& layout = params.layout;
  const Run<kF64RunLength> run(layout, blockIdx.x * kThreads + threadIdx.x);
  ptx::follow_earlier_grid(false);
  const auto load = [&](int operand) {
    const RunLayout::Operand& from = layout.operands[operand];
    return Doubles::from([&](int i) {
      return from.access == RunAccess::number || !run.has(layout, i)
                 ? params.numbers[operand]
                 : load_as_f64(from.data, from.dtype, run.index(layout, operand, i));
    });
  };
  const Doubles x = load(Problem::kX);
  const Doubles y = load(Problem::kY);
  Doubles results;
  elementwise::with_arithmetic(params.formula, [&](auto known) {
    results = Doubles::from(
        [&](int i) { return elementwise::WideEstimates::of<decltype(known)::value>(x.at[i], y.at[i], 0); });
  });
  const RunLayout::Operand& out = layout.operands[Problem::kOut];
#pragma unroll
  for (int i = 0; i < kF64RunLength; ++i) {
    if (!run.has(layout, i)) return;
    arith::store_bits(const_cast<void*>(out.data), out.dtype, run.index(layout, Problem::kOut, i),
                      arith::round_to_bits(results.at[i], out.dtype));
  }
}

template <int kCount>
const void* kernel_of(Family family) {
  return reinterpret_cast<const void*>(family == Family::arithmetic ? two_inputs<Family::arithmetic, kCount>
                                       : family == Family::function ? one_input<kCount>
                                       : family == Family::pow      ? two_inputs<Family::pow, kCount>
                                                                    : two_inputs<Family::gated, kCount>);
}

const void* dense_kernel_of(DType dtype) {
  return reinterpret_cast<const void*>(dtype == DType::bf16  ? one_dense_input<DType::bf16>
                                       : dtype == DType::f16 ? one_dense_input<DType::f16>
                                                             : one_dense_input<DType::f32>);
}

Family family_of(Formula formula) {
  if (is_arithmetic(formula)) return Family::arithmetic;
  if (formula == Formula::pow) return Family::pow;
  return formula == Formula::gated ? Family::gated : Family::function;
}

bool has_whole_runs(const Problem& problem, int operand, int run_length) {
  const int size = size_of(problem.operands[operand].dtype);
  const int alignment = std::min(run_length * size, kPieceBytes);
  auto offsets = reinterpret_cast<std::uintptr_t>(problem.operands[operand].data);
  for (int axis = 1; axis < problem.axis_count; ++axis) offsets |= problem.axes[axis].strides[operand] * size;
  return !problem.in_f64 && problem.axes[0].strides[operand] == 1 && offsets % alignment == 0;
}

bool is_dense(const Problem& problem, int run_length) {
  return problem.axis_count == 1 && problem.axes[0].size % run_length == 0 &&
         problem.operands[Problem::kX].dtype == problem.operands[Problem::kOut].dtype &&
         has_whole_runs(problem, Problem::kX, run_length) &&
         has_whole_runs(problem, Problem::kOut, run_length);
}

RunLayout layout_of(const Problem& problem, int run_length) {
  RunLayout layout{};
  const bool in_neighbours = has_whole_runs(problem, Problem::kOut, run_length);
  layout.row_length = static_cast<std::uint32_t>(problem.axes[0].size);
  const auto runs_in_row = arith::ceil_div<std::uint32_t>(layout.row_length, run_length);
  layout.columns_between_runs = in_neighbours ? run_length : 1;
  layout.columns_between_elements = in_neighbours ? 1 : runs_in_row;
  layout.axis_count = problem.axis_count;
  layout.runs = 1;
  for (int axis = 0; axis < problem.axis_count; ++axis) {
    const auto size = axis == 0 ? runs_in_row : static_cast<std::uint32_t>(problem.axes[axis].size);
    layout.runs *= size;
    layout.axes[axis].size = Divisor(size);
    std::ranges::copy(problem.axes[axis].strides, layout.axes[axis].strides);
  }
  for (int i = 0; i < Problem::kOperands; ++i) {
    const Problem::Operand& operand = problem.operands[i];
    const std::int64_t stride = problem.axes[0].strides[i];
    const RunAccess access = operand.data == nullptr                                   ? RunAccess::number
                             : stride == 0                                             ? RunAccess::repeated
                             : in_neighbours && has_whole_runs(problem, i, run_length) ? RunAccess::whole
                                                                                       : RunAccess::single;
    layout.operands[i] = {operand.data, stride * layout.columns_between_elements,
                          static_cast<float>(operand.number), operand.dtype, access};
    layout.axes[0].strides[i] *= layout.columns_between_runs;
  }
  return layout;
}

// An estimate of pow is far better than f32, so once rounded into that, only a boundary itself is in doubt.
Boundaries<float> boundaries_of(const Problem& problem) {
  const DType out = problem.operands[Problem::kOut].dtype;
  return problem.formula == Formula::pow && arith::is_half(out) ? Boundaries<float>::of(out, 0)
                                                                : problem.boundaries_in_f32();
}

// Cuts the longest axis in two. The first part's size is a multiple of 16 where it can be, to keep alignment.
cudaError_t launch_in_halves(Problem problem, int sms, const Queue& queue) {
  Problem::Axis& axis =
      *std::ranges::max_element(problem.axes, problem.axes + problem.axis_count, {}, &Problem::Axis::size);
  const std::int64_t whole = axis.size;
  axis.size = whole >= 32 ? whole / 32 * 16 : whole / 2;
  if (const cudaError_t status = launch_elementwise(problem, sms, queue); status != cudaSuccess)
    return status;
  for (int i = 0; i < Problem::kOperands; ++i) {
    Problem::Operand& operand = problem.operands[i];
    operand.data = moved_by(operand.data, axis.size * axis.strides[i] * size_of(operand.dtype));
  }
  axis.size = whole - axis.size;
  return launch_elementwise(problem, sms, queue);
}

}  // namespace

cudaError_t prepare_elementwise() {
  cudaError_t status =
      load_kernels({reinterpret_cast<const void*>(arithmetic_in_f64), dense_kernel_of(DType::f32),
                    dense_kernel_of(DType::bf16), dense_kernel_of(DType::f16)});
  for (const Family family : {Family::arithmetic, Family::function, Family::pow, Family::gated}) {
    if (status == cudaSuccess) status = load_kernels({kernel_of<4>(family), kernel_of<8>(family)});
  }
  return status;
}

cudaError_t launch_elementwise(const ElementwiseProblem& problem, int sms, const Queue& queue) {
  if (problem.elements() > kMaxElementsInLaunch) return launch_in_halves(problem, sms, queue);
  const DType out = problem.operands[Problem::kOut].dtype;
  const int run_length = problem.in_f64 ? kF64RunLength : kPieceBytes / size_of(out);
  const Params params{problem.formula,
                      problem.activation,
                      problem.may_round_twice,
                      boundaries_of(problem),
                      {0, problem.operands[Problem::kX].number, problem.operands[Problem::kY].number},
                      layout_of(problem, run_length)};
  const Family family = family_of(problem.formula);
  int blocks = arith::ceil_div(static_cast<int>(params.layout.runs), kThreads);
  // A small call ends sooner with one run to a thread.
  const int resident = 8 * sms;
  if (family == Family::function && is_dense(problem, run_length)) {
    const int runs_for_thread = std::clamp(arith::ceil_div(blocks, resident), 1, kMostDenseRuns);
    return launch_kernel(dense_kernel_of(out), &params, {arith::ceil_div(blocks, runs_for_thread), kThreads},
                         queue);
  }
  if (family == Family::function && blocks > resident) blocks = arith::ceil_div(blocks, 2);
  const void* kernel = problem.in_f64    ? reinterpret_cast<const void*>(arithmetic_in_f64)
                       : run_length == 4 ? kernel_of<4>(family)
                                         : kernel_of<8>(family);
  return launch_kernel(kernel, &params, {blocks, kThreads}, queue);
}

}  // namespace repro::cuda
