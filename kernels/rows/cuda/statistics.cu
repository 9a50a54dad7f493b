// Prefix sums, variances and vector norms. They stream through a row, so it can spread over a whole GPU.
#include "kernels/arith/pairwise_sum.hpp"
#include "kernels/batch.hpp"
#include "kernels/cuda/runs.cuh"
#include "kernels/ptx/tma.cuh"
#include "kernels/rows/cuda/statistics.hpp"
#include "kernels/rows/statistic_rules.hpp"

namespace repro::cuda {
namespace {

static_assert(kStatisticsRun == kRunLength);
constexpr int kWarps = kStatisticsThreads / 32;

struct StatisticsParams {
  RowsProblem problem;
  StatisticsPlan plan;
  void* sums;     // [pass][row][segment]
  int sums_done;  // the passes that earlier kernels have made
};

// What is summed for each element. A square is that of its distance from a centre.
enum class Term : std::uint8_t { value, magnitude, square };

// Joins alternate between two sets of slots, so one barrier for each is enough.
template <class Real>
struct SegmentMemory {
  Real slots[2][kWarps];
  Real lower_segments[8];
};

// All its loads are in flight together. Returns how many of the values are the row's.
__device__ __forceinline__ int load_wide_run(const StridedRows<const void>& x, const RunPlace& place,
                                             float (&values)[kWideStatisticsRun]) {
  using Piece = Halves<kRunLength>;
  constexpr int kPieces = kWideStatisticsRun / kRunLength;
  const int count = place.left >= kWideStatisticsRun ? kWideStatisticsRun
                    : place.left > 0                 ? static_cast<int>(place.left)
                                                     : 0;
  const auto* first = reinterpret_cast<const Piece*>(static_cast<const std::uint16_t*>(x.data) + place.index);
  Piece pieces[kPieces] = {};
#pragma unroll
  for (int i = 0; i < kPieces; ++i) {
    if (i * kRunLength < count) pieces[i] = first[i];
  }
#pragma unroll
  for (int i = 0; i < kPieces; ++i) {
    const auto widened = x.dtype == DType::bf16 ? widen_halves<DType::bf16, kRunLength>(pieces[i])
                                                : widen_halves<DType::f16, kRunLength>(pieces[i]);
#pragma unroll
    for (int j = 0; j < kRunLength; ++j) values[i * kRunLength + j] = widened.at[j];
  }
  return count;
}

// A thread's part in its team's segment. All of a block's threads make the same calls.
template <class Real, int kRun = kStatisticsRun>
class Segment {
 public:
  __device__ Segment(const StatisticsParams& params, SegmentMemory<Real>& memory)
      : member(static_cast<int>(threadIdx.x) & (params.plan.team - 1)),
        number(static_cast<int>(blockIdx.x % params.plan.segments)),
        row(std::int64_t{blockIdx.x / params.plan.segments} * (kStatisticsThreads / params.plan.team) +
            threadIdx.x / params.plan.team),
        params_(params),
        memory_(memory),
        place_(params.problem.place_of(row)) {}

  template <class Void>
  [[nodiscard]] __device__ __forceinline__ RunPlace run_in(const StridedRows<Void>& rows,
                                                           std::int64_t round) const {
    const std::int64_t col = ((number * params_.plan.rounds + round) * params_.plan.team + member) * kRun;
    return {rows.index(place_, col), rows.col_stride,
            row < params_.problem.rows ? params_.problem.length - col : 0};
  }

  // Returns how many of the values are the row's.
  __device__ __forceinline__ int load(std::int64_t round, Real (&values)[kRun]) const {
    constexpr int kRoundsAhead = 3;
    const StridedRows<const void>& x = params_.problem.x;
    if (round + kRoundsAhead < params_.plan.rounds) {
      const RunPlace later = run_in(x, round + kRoundsAhead);
      if (later.left > 0) ptx::prefetch_line_to_l2(moved_by(x.data, later.index * size_of(x.dtype)));
    }
    const RunPlace place = run_in(x, round);
    if constexpr (kRun == kRunLength) {
      load_run(x.data, x.dtype, place, values);
      return place.count();
    } else {
      return load_wide_run(x, place, values);
    }
  }

  [[nodiscard]] __device__ __forceinline__ Real join(Real left, Real right) const {
    return params_.problem.operation == RowOperation::max_norm ? arith::OneLane<Real>::greater(left, right)
                                                               : left + right;
  }

  template <int kCount, class Join>
  [[nodiscard]] __device__ __forceinline__ static Real tree_of(const Real* values, const Join& join_two) {
    if constexpr (kCount == 1) {
      return values[0];
    } else {
      return join_two(tree_of<kCount / 2>(values, join_two),
                      tree_of<kCount / 2>(values + kCount / 2, join_two));
    }
  }

  // The tree over the team's values. `visit` gets each lower half on this thread's way up.
  template <class Visit>
  __device__ __forceinline__ Real climb(Real value, const Visit& visit) {
    const int team = params_.plan.team;
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      if (distance >= team) return value;
      const Real other = __shfl_xor_sync(kWholeWarp, value, distance);
      if ((member & distance) != 0) visit(other);
      value = join(value, other);
    }
    if (team == 32) return value;
    const int warp = static_cast<int>(threadIdx.x / 32);
    Real* slots = memory_.slots[turn_ ^= 1];
    if (threadIdx.x % 32 == 0) slots[warp] = value;
    __syncthreads();
    // Each lane now stands for a warp.
    value = slots[threadIdx.x % kWarps];
    for (int distance = 1; distance < team / 32; distance *= 2) {
      const Real other = __shfl_xor_sync(kWholeWarp, value, distance);
      const Real lower = __shfl_sync(kWholeWarp, other, warp);
      if ((warp & distance) != 0) visit(lower);
      value = join(value, other);
    }
    return __shfl_sync(kWholeWarp, value, warp);
  }

  __device__ __forceinline__ Real total(Term term, Real centre) {
    const bool keeps_one = params_.plan.rounds == 1 || params_.problem.operation == RowOperation::max_norm;
    arith::PairwiseSum<Real> tree;
    Real kept = 0;
#pragma unroll 1
    for (std::int64_t round = 0; round < params_.plan.rounds; ++round) {
      Real values[kRun];
      const int count = load(round, values);
      // Each choice is made once for the run: a branch for each element would cost more than its load.
      if (term == Term::square) {
#pragma unroll
        for (Real& value : values) value = (value - centre) * (value - centre);
      } else if (term == Term::magnitude) {
#pragma unroll
        for (Real& value : values) value = std::abs(value);
      }
      if (count < kRun) {
#pragma unroll
        for (int i = 0; i < kRun; ++i) values[i] = i < count ? values[i] : 0;
      }
      const Real run =
          params_.problem.operation == RowOperation::max_norm
              ? tree_of<kRun>(
                    values, [](Real left, Real right) { return arith::OneLane<Real>::greater(left, right); })
              : tree_of<kRun>(values, [](Real left, Real right) { return left + right; });
      const Real tile = climb(run, [](Real) {});
      if (keeps_one) {
        kept = join(kept, tile);
      } else {
        tree.add(round, tile);
      }
    }
    return keeps_one ? kept : tree.root(params_.plan.rounds);
  }

  [[nodiscard]] __device__ __forceinline__ Real* sums_of(int pass) const {
    return static_cast<Real*>(params_.sums) + (pass * params_.problem.rows + row) * params_.plan.segments;
  }

  // The tree over what an earlier kernel found for each segment, with a thread for each.
  template <class Visit>
  __device__ __forceinline__ Real climb_segments(int pass, const Visit& visit) {
    return climb(member < params_.plan.segments ? sums_of(pass)[member] : 0, visit);
  }

  int member;        // of the team
  int number;        // of the segment in its row
  std::int64_t row;  // may be past the last

 private:
  const StatisticsParams& params_;
  SegmentMemory<Real>& memory_;
  RowPlace place_;
  int turn_ = 0;
};

// A variance takes two passes. For a prefix sum, this finds the sums of the segments.
template <class Real, int kRun = kStatisticsRun>
__global__ void __launch_bounds__(kStatisticsThreads)
    find_spreads(const __grid_constant__ StatisticsParams params) {
  __shared__ SegmentMemory<Real> memory;
  const RowsProblem& problem = params.problem;
  Segment<Real, kRun> segment(params, memory);
  ptx::follow_earlier_grid(false);

  const int passes = problem.operation == RowOperation::variance ? 2 : 1;
  if (params.sums_done == passes && segment.number > 0) return;
  const bool takes_magnitudes =
      problem.operation == RowOperation::l1_norm || problem.operation == RowOperation::max_norm;
  Real centre = 0;
  Real total = 0;
#pragma unroll 1
  for (int pass = 0; pass < passes; ++pass) {
    if (pass == 1) centre = arith::RowRules<Real>::mean(total, problem.length);
    if (pass < params.sums_done) {
      total = segment.climb_segments(pass, [](Real) {});
      continue;
    }
    const bool squares = pass == 1 || problem.operation == RowOperation::l2_norm;
    total = segment.total(squares ? Term::square : takes_magnitudes ? Term::magnitude : Term::value, centre);
    if (params.plan.segments > 1) {
      if (segment.member == 0) segment.sums_of(pass)[segment.number] = total;
      return;
    }
  }
  if (segment.member != 0 || segment.row >= problem.rows) return;
  problem.results.store(segment.row, centre);
  store_spread(problem, segment.row, total);
}

template <class Real>
__global__ void __launch_bounds__(kStatisticsThreads)
    find_prefix_sums(const __grid_constant__ StatisticsParams params) {
  __shared__ SegmentMemory<Real> memory;
  const StridedRows<void>& out = params.problem.out;
  Segment<Real> segment(params, memory);
  ptx::follow_earlier_grid(false);

  if (segment.number > 0) {
    int count = 0;
    segment.climb_segments(0, [&](Real lower) {
      if (segment.member == segment.number) memory.lower_segments[count++] = lower;
    });
    __syncthreads();
  }
  LowerHalves<Real> earlier_rounds;
#pragma unroll 1
  for (std::int64_t round = 0; round < params.plan.rounds; ++round) {
    Real values[kRunLength];
    segment.load(round, values);
    const auto add = [&](Real lower) {
#pragma unroll
      for (Real& value : values) value += lower;
    };
    add_prefixes<kRunLength>(values);
    const Real tile = segment.climb(values[kRunLength - 1], add);
    if (params.plan.rounds > 1) earlier_rounds.pass(round, tile, add);
    for (int i = 0; i < __popc(segment.number); ++i) add(memory.lower_segments[i]);
    add(0);
    store_run(out.data, out.dtype, segment.run_in(out, round), values);
  }
}

const void* statistics_kernel(bool prefixes, bool in_f64, int run = kStatisticsRun) {
  const auto address = [](auto* kernel) { return reinterpret_cast<const void*>(kernel); };
  if (run == kWideStatisticsRun) return address(find_spreads<float, kWideStatisticsRun>);
  if (prefixes) return in_f64 ? address(find_prefix_sums<double>) : address(find_prefix_sums<float>);
  return in_f64 ? address(find_spreads<double>) : address(find_spreads<float>);
}

}  // namespace

cudaError_t prepare_statistics() {
  return load_kernels({statistics_kernel(false, false), statistics_kernel(false, true),
                       statistics_kernel(true, false), statistics_kernel(true, true),
                       statistics_kernel(false, false, kWideStatisticsRun)});
}

cudaError_t launch_statistics(const RowsProblem& problem, const StatisticsPlan& plan, void* scratch,
                              const Queue& queue) {
  const int last = plan.segments == 1 ? 0 : problem.operation == RowOperation::variance ? 2 : 1;
  const LaunchShape shape{static_cast<int>(plan.blocks(problem.rows)), kStatisticsThreads};
  for (StatisticsParams params{problem, plan, scratch, 0};; ++params.sums_done) {
    const bool prefixes = params.sums_done == last && problem.operation == RowOperation::prefix_sum;
    const cudaError_t status =
        launch_kernel(statistics_kernel(prefixes, problem.works_in_f64, plan.run), &params, shape, queue);
    if (status != cudaSuccess || params.sums_done == last) return status;
  }
}

}  // namespace repro::cuda
