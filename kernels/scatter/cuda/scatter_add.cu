// Scatter-add. The indices are sorted, so that the rows of one destination form a group.
#include <algorithm>
#include <bit>

#include "kernels/batch.hpp"
#include "kernels/cuda/runs.cuh"
#include "kernels/ptx/tma.cuh"
#include "kernels/scatter/cuda/launch.hpp"
#include "kernels/scatter/sum_rules.hpp"
#include "kernels/selection/cuda/launch.hpp"
#include "kernels/selection/ranking.hpp"

namespace repro::cuda {
namespace {

constexpr int kGroupThreads = 128;
constexpr int kCrowdThreads = 512;

// Places in the sorted indices.
struct Crowd {
  int first;
  int end;
};

struct ScatterParams {
  ScatterProblem problem;
  const std::uint64_t* sorted;
  int* crowd_count;
  Crowd* crowds;   // in any order
  int crowd_cols;  // that a block takes: a power of two, up to 32

  // Past the last index, it is none of the rows.
  [[nodiscard]] __device__ __forceinline__ std::int64_t destination_at(int place) const {
    return place < problem.indices.size ? destination_of(sorted[place]) : problem.out_rows;
  }
};

__device__ __forceinline__ void list_crowd(const ScatterParams& params, int first) {
  const std::int64_t row = params.destination_at(first);
  int low = first;
  for (auto high = static_cast<int>(params.problem.indices.size); low < high;) {
    const int probe = low + (high - low) / 2;
    if (params.destination_at(probe) == row) {
      low = probe + 1;
    } else {
      high = probe;
    }
  }
  params.crowds[atomicAdd(params.crowd_count, 1)] = {first, low};
}

// One run of columns of the group from `first` to `end`.
template <class Real>
__device__ __forceinline__ void add_small_group(const ScatterParams& params, int first, int end,
                                                std::int64_t col) {
  const ScatterProblem& problem = params.problem;
  const StridedMatrix<void>& out = problem.out;
  const RunPlace target{out.index(params.destination_at(first), col), out.col_stride, problem.width - col};
  const auto for_each_source = [&](const auto& visit) {
#pragma unroll 1
    for (int place = first; place < end; ++place) {
      const StridedMatrix<const void>& source = problem.source;
      Real terms[kRunLength];
      load_run(source.data, source.dtype,
               {source.index(column_of(params.sorted[place]), col), source.col_stride, target.left}, terms);
#pragma unroll
      for (int i = 0; i < kRunLength; ++i) visit(i, terms[i]);
    }
  };
  Real old[kRunLength];
  load_run(out.data, out.dtype, target, old);
  if (sizeof(Real) == 4 && end - first == 1 && problem.adds_pairs_plainly()) {
    for_each_source([&](int i, Real term) { old[i] = (old[i] + term) + 0; });
    return store_run(out.data, out.dtype, target, old);
  }

  TermBounds<Real> bounds[kRunLength];
  for_each_source([&](int i, Real term) { bounds[i].add(term); });
  TermUnit<Real> units[kRunLength];
  std::int64_t sums[kRunLength];
#pragma unroll
  for (int i = 0; i < kRunLength; ++i) {
    bounds[i].add(old[i]);
    units[i] = TermUnit<Real>(bounds[i]);
    sums[i] = units[i].units_in(old[i]);
  }
  for_each_source([&](int i, Real term) { sums[i] += units[i].units_in(term); });
  double results[kRunLength];
#pragma unroll
  for (int i = 0; i < kRunLength; ++i) results[i] = units[i].value_of(sums[i]);
  store_run(out.data, out.dtype, target, results);
}

// There is a thread for each run of columns of each index. Those of a group's first index do its work.
template <class Real>
__global__ void __launch_bounds__(kGroupThreads)
    add_small_groups(const __grid_constant__ ScatterParams params) {
  const ScatterProblem& problem = params.problem;
  const std::int64_t runs = arith::ceil_div<std::int64_t>(problem.width, kRunLength);
  ptx::follow_earlier_grid(false);
  for (std::int64_t work = std::int64_t{blockIdx.x} * kGroupThreads + threadIdx.x;
       work < runs * problem.indices.size; work += std::int64_t{gridDim.x} * kGroupThreads) {
    const auto first = static_cast<int>(work / runs);
    const std::int64_t col = (work - first * runs) * kRunLength;
    const std::int64_t row = params.destination_at(first);
    const bool continues = first > 0 && params.destination_at(first - 1) == row;
    const bool is_crowd = params.destination_at(first + kMaxSmallGroup) == row;
    if (continues || row == problem.out_rows) continue;
    if (is_crowd) {
      if (col == 0) list_crowd(params, first);
      continue;
    }
    // The rows are read one after another, so they are all asked for now.
    const StridedMatrix<const void>& source = problem.source;
    int end = first;
    for (; params.destination_at(end) == row; ++end) {
      const std::int64_t index = source.index(column_of(params.sorted[end]), col);
      ptx::prefetch_line_to_l2(moved_by(source.data, index * size_of(source.dtype)));
    }
    add_small_group<Real>(params, first, end, col);
  }
}

// Over the block's threads that have this one's column. Any order of joining gives the same.
template <class Value, class Join>
__device__ __forceinline__ Value join_column(Value value, int cols, const Join& join) {
  __shared__ Value slots[kCrowdThreads];
  for (int distance = cols; distance < 32; distance *= 2) {
    value = join(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  __syncthreads();
  slots[threadIdx.x] = value;
  __syncthreads();
  value = slots[threadIdx.x % 32];
  for (int warp = 1; warp < kCrowdThreads / 32; ++warp)
    value = join(value, slots[warp * 32 + threadIdx.x % 32]);
  return value;
}

// A block takes a few columns of one crowd at a time, and its threads share the rows.
template <class Real>
__global__ void __launch_bounds__(kCrowdThreads) add_crowds(const __grid_constant__ ScatterParams params) {
  const ScatterProblem& problem = params.problem;
  const int cols = params.crowd_cols;
  const std::int64_t strips = arith::ceil_div<std::int64_t>(problem.width, cols);
  const int member = static_cast<int>(threadIdx.x) / cols;
  const int members = kCrowdThreads / cols;
  ptx::follow_earlier_grid(false);
  const std::int64_t all_work = *params.crowd_count * strips;
  for (std::int64_t work = blockIdx.x; work < all_work; work += gridDim.x) {
    const Crowd crowd = params.crowds[work / strips];
    const std::int64_t col = work % strips * cols + threadIdx.x % cols;
    const std::int64_t target = problem.out.index(params.destination_at(crowd.first), col);
    const bool leads = member == 0 && col < problem.width;
    const Real old = leads ? load_term<Real>(problem.out.data, problem.out.dtype, target) : 0;
    const auto for_each_term = [&](const auto& visit) {
      visit(old);
      if (col >= problem.width) return;
      with_float_type<Real>(problem.source.dtype, [&]<DType kType>() {
#pragma unroll 8
        for (int place = crowd.first + member; place < crowd.end; place += members) {
          const std::int64_t index = problem.source.index(column_of(params.sorted[place]), col);
          visit(load_term<Real>(problem.source.data, kType, index));
        }
      });
    };

    TermBounds<Real> own;
    for_each_term([&](Real term) { own.add(term); });
    const auto greater = [](Real left, Real right) { return max(left, right); };
    const auto add = [](auto left, auto right) { return left + right; };
    const TermUnit<Real> unit({join_column(own.magnitude, cols, greater), join_column(own.special, cols, add),
                               join_column(own.nonzero, cols, add)});
    std::int64_t sum = 0;
    for_each_term([&](Real term) { sum += unit.units_in(term); });
    sum = join_column(sum, cols, add);
    if (leads) {
      arith::store_bits(problem.out.data, problem.out.dtype, target,
                        arith::round_to_bits(unit.value_of(sum), problem.out.dtype));
    }
  }
}

const void* group_kernel(bool in_f64) {
  return in_f64 ? reinterpret_cast<const void*>(add_small_groups<double>)
                : reinterpret_cast<const void*>(add_small_groups<float>);
}

const void* crowd_kernel(bool in_f64) {
  return in_f64 ? reinterpret_cast<const void*>(add_crowds<double>)
                : reinterpret_cast<const void*>(add_crowds<float>);
}

}  // namespace

cudaError_t prepare_scatter_add() {
  return load_kernels({group_kernel(false), group_kernel(true), crowd_kernel(false), crowd_kernel(true)});
}

cudaError_t launch_scatter_add(const ScatterProblem& problem, int sms, void* scratch, const Queue& queue) {
  const std::int64_t count = problem.indices.size;
  auto* sorted = static_cast<std::uint64_t*>(scratch);
  std::uint64_t* rest = sorted + 2 * count;
  const auto cols = static_cast<int>(std::bit_ceil<std::uint64_t>(std::min<std::int64_t>(problem.width, 32)));
  const ScatterParams params{problem, sorted, reinterpret_cast<int*>(rest),
                             reinterpret_cast<Crowd*>(rest + 1), cols};
  cudaError_t status =
      launch_index_sort(problem.indices, problem.out_rows, sorted, sorted + count, params.crowd_count, queue);
  if (status != cudaSuccess) return status;
  const std::int64_t runs = arith::ceil_div<std::int64_t>(problem.width, kRunLength);
  status = launch_kernel(group_kernel(problem.has_f64()), &params, striding_over(count * runs, kGroupThreads),
                         queue);
  if (status != cudaSuccess || count <= kMaxSmallGroup) return status;
  const std::int64_t most_work = count / kMaxSmallGroup * arith::ceil_div<std::int64_t>(problem.width, cols);
  return launch_kernel(crowd_kernel(problem.has_f64()), &params,
                       {static_cast<int>(std::min<std::int64_t>(most_work, 4 * sms)), kCrowdThreads}, queue);
}

}  // namespace repro::cuda
