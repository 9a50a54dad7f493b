// Operations on rows. A team keeps its row in registers, so memory is read once.
#include "kernels/arith/pairwise_sum.hpp"
#include "kernels/cuda/row_share.cuh"
#include "kernels/cuda/rows_launch.hpp"

namespace repro::cuda {
namespace {

// Each has kernels of its own.
enum class RowFamily : std::uint8_t { mean, argmax, norms, softmax, logarithms, activations };

template <class Real, RowTile kTile>
class RowPasses {
  using Share = RowShare<Real, kTile>;
  using Rules = arith::RowRules<Real>;
  using Functions = arith::Elementary<arith::OneLane<Real>>;

 public:
  __device__ RowPasses(const RowsParams& params, TeamMemory& memory)
      : params_(params),
        problem_(params.problem),
        seat_(params),
        team_(params, seat_, memory),
        share_(params, seat_) {}

  __device__ __forceinline__ void find_mean() {
    start<false>();
    const Real result = mean<false>();
    if (seat_.leads) problem_.results.store(seat_.row, result);
  }

  __device__ __forceinline__ void find_greatest() {
    using Column = std::conditional_t<kTile.width == 1, std::int64_t, int>;
    constexpr Column kNone = kTile.width == 1 ? INT64_MAX : INT32_MAX;
    start<false>();
    Real best = Rules::kMasked;
    Column column = kNone;
    pass<false>([&](std::int64_t round) {
      const Real found = share_.greatest();
      if (round > 0 && Rules::attains(best, greater(best, found))) return;
      best = found;
      column = static_cast<Column>(share_.find(found));
    });
    if (!Rules::attains(best, greatest_of_team(best))) column = kNone;
    column = team_.reduce(column, kNone, [](Column left, Column right) { return min(left, right); });
    if (seat_.leads) problem_.indices[seat_.row] = column;
  }

  __device__ __forceinline__ void normalise() {
    constexpr bool kReadsAhead = kTile == kThinTile;
    if (kTile.width > 1 && params_.plan.prefetches) {
      share_.prefetch(problem_.weight);
      share_.prefetch(problem_.bias);
    }
    start<true>();
    // With few rows, a load after the sums would add its whole latency.
    Share weights = share_;
    Share biases = share_;
    if (kReadsAhead && problem_.weight.exists()) weights.read(problem_.weight);
    if (kReadsAhead && problem_.bias.exists()) biases.read(problem_.bias);
    if (is_kept() && problem_.sum.exists()) share_.write(problem_.sum);

    Real centre = 0;
    const auto recentre = [&] { share_.transform([=](Real value) { return value - centre; }); };
    if (problem_.operation == RowOperation::layer_norm) {
      centre = mean<true>();
      if (is_kept()) recentre();
    }
    const Real squares = sum<true>([&](Real value) {
      if (!is_kept()) value -= centre;
      return value * value;
    });
    const Real rstd = Rules::rstd(squares, problem_.length, problem_.epsilon);
    pass<true>([&](std::int64_t) {
      if (!is_kept()) {
        if (problem_.sum.exists()) share_.write(problem_.sum);
        recentre();
      }
      share_.transform([=](Real value) { return value * rstd; });
      apply<kReadsAhead>(problem_.weight, weights, [](Real value, Real weight) { return value * weight; });
      apply<kReadsAhead>(problem_.bias, biases, [](Real value, Real bias) { return value + bias; });
      share_.write(problem_.out);
    });
    if (!seat_.leads) return;
    problem_.results.store(seat_.row, centre);
    problem_.rstd.store(seat_.row, rstd);
  }

  __device__ __forceinline__ void softmax() {
    start<false>();
    const Real shift = Rules::shift(greatest_of_row(), problem_.zero_masked_rows);
    const auto share_of = [=](Real value) { return Functions::exp(value - shift); };
    const Real factor =
        Rules::softmax_factor(sum<false>([=](Real& value) { return value = share_of(value); }));
    pass<false>([&](std::int64_t) {
      if (!is_kept()) share_.transform(share_of);
      share_.transform([=](Real value) { return value * factor; });
      share_.write(problem_.out);
    });
  }

  __device__ __forceinline__ void take_logarithms() {
    start<false>();
    const Real greatest = greatest_of_row();
    const Real shift = Rules::shift(greatest, false);
    const Real total = sum<false>([=](Real& value) { return Functions::exp(value -= shift); });
    if (problem_.operation == RowOperation::logsumexp) {
      if (seat_.leads) problem_.results.store(seat_.row, Rules::logsumexp(greatest, total));
      return;
    }
    const Real log = Rules::log(total);
    pass<false>([&](std::int64_t) {
      share_.transform([&](Real value) { return (is_kept() ? value : value - shift) - log; });
      share_.write(problem_.out);
    });
  }

 private:
  // Whether the team holds its whole row, which then keeps what each pass does to it.
  [[nodiscard]] __device__ __forceinline__ bool is_kept() const {
    return kTile.width > 1 || params_.rounds == 1;
  }

  __device__ __forceinline__ static Real greater(Real left, Real right) {
    return Rules::Lane::greater(left, right);
  }

  __device__ __forceinline__ Real greatest_of_team(Real value) {
    return team_.reduce(value, Rules::kMasked, [](Real left, Real right) { return greater(left, right); });
  }

  __device__ __forceinline__ Real greatest_of_row() {
    Real greatest = Rules::kMasked;
    pass<false>([&](std::int64_t) { greatest = greater(greatest, share_.greatest()); });
    return greatest_of_team(greatest);
  }

  template <bool kResidual>
  __device__ __forceinline__ void load() {
    share_.read(problem_.x);
    if (!kResidual || !problem_.residual.exists()) return;
    share_.read(problem_.residual, [](Real value, Real residual) { return value + residual; });
    share_.round_into(problem_.residual.dtype);
  }

  template <bool kResidual>
  __device__ __forceinline__ void start() {
    if (kTile.width > 1 && params_.plan.prefetches) share_.prefetch(problem_.x);
    ptx::follow_earlier_grid(false);
    if (is_kept()) load<kResidual>();
  }

  template <bool kResidual, class Visit>
  __device__ __forceinline__ void pass(const Visit& visit) {
    if constexpr (kTile.width > 1) {
      visit(0);
    } else {
#pragma unroll 1
      for (std::int64_t round = 0; round < params_.rounds; ++round) {
        share_.go_to_round(round);
        if (!is_kept()) load<kResidual>();
        visit(round);
      }
    }
  }

  template <bool kResidual, class Term>
  __device__ __forceinline__ Real sum(const Term& term) {
    arith::PairwiseSum<Real> upper_levels;
    Real subtree = 0;
    pass<kResidual>([&](std::int64_t round) {
      subtree = share_.sum(team_, term);
      if (!is_kept()) upper_levels.add(round, subtree);
    });
    return is_kept() ? subtree + 0 : upper_levels.root(params_.rounds);
  }

  template <bool kResidual>
  __device__ __forceinline__ Real mean() {
    return Rules::mean(sum<kResidual>([](Real value) { return value; }), problem_.length);
  }

  template <bool kIsRead, class Combine>
  __device__ __forceinline__ void apply(const StridedRows<const void>& columns, const Share& read,
                                        const Combine& combine) {
    if (!columns.exists()) return;
    if constexpr (kIsRead) {
#pragma unroll
      for (int i = 0; i < kTile.elements(); ++i) share_.values[i] = combine(share_.values[i], read.values[i]);
    } else {
      share_.read(columns, combine);
    }
  }

  const RowsParams& params_;
  const RowsProblem& problem_;
  RowSeat seat_;
  RowTeam team_;
  Share share_;
};

template <class Real, RowTile kTile>
__device__ __forceinline__ void activate_share(const RowsParams& params) {
  RowShare<Real, kTile> share(params, RowSeat(params));
  ptx::follow_earlier_grid(false);
  share.read(params.problem.x);
  arith::with_activation(params.problem.activation, [&](auto function) {
    share.transform([](Real value) {
      return arith::Elementary<arith::OneLane<Real>>::template activate<decltype(function)::value>(value);
    });
  });
  share.write(params.problem.out);
}

template <RowFamily kFamily, class Real, int kWidth, int kChunks>
__global__ void __launch_bounds__(32 * kMaxTeamWarps) on_rows(const __grid_constant__ RowsParams params) {
  constexpr RowTile kTile{kWidth, kChunks};
  if constexpr (kFamily == RowFamily::activations) {
    activate_share<Real, kTile>(params);
  } else {
    __shared__ TeamMemory memory;
    RowPasses<Real, kTile> passes(params, memory);
    if constexpr (kFamily == RowFamily::mean) passes.find_mean();
    if constexpr (kFamily == RowFamily::argmax) passes.find_greatest();
    if constexpr (kFamily == RowFamily::norms) passes.normalise();
    if constexpr (kFamily == RowFamily::softmax) passes.softmax();
    if constexpr (kFamily == RowFamily::logarithms) passes.take_logarithms();
  }
}

template <RowFamily kFamily, class Real, RowTile kTile>
const void* kernel_with() {
  return reinterpret_cast<const void*>(on_rows<kFamily, Real, kTile.width, kTile.chunks>);
}

template <RowFamily kFamily>
const void* kernel_of_family(const RowTile& tile) {
  if (tile == kF64Tile) return kernel_with<kFamily, double, kF64Tile>();
  if (tile == kStridedTile) return kernel_with<kFamily, float, kStridedTile>();
  if constexpr (kFamily != RowFamily::activations) {
    if (tile == kFatTile) return kernel_with<kFamily, float, kFatTile>();
    if (tile == kFatHalfTile) return kernel_with<kFamily, float, kFatHalfTile>();
  }
  return kernel_with<kFamily, float, kThinTile>();
}

const void* rows_kernel(RowOperation operation, const RowTile& tile) {
  switch (operation) {
    case RowOperation::mean: return kernel_of_family<RowFamily::mean>(tile);
    case RowOperation::argmax: return kernel_of_family<RowFamily::argmax>(tile);
    case RowOperation::rms_norm:
    case RowOperation::layer_norm: return kernel_of_family<RowFamily::norms>(tile);
    case RowOperation::activate: return kernel_of_family<RowFamily::activations>(tile);
    case RowOperation::softmax: return kernel_of_family<RowFamily::softmax>(tile);
    default: return kernel_of_family<RowFamily::logarithms>(tile);
  }
}

}  // namespace

cudaError_t prepare_rows() {
  using enum RowOperation;
  for (const RowOperation operation : {mean, argmax, rms_norm, softmax, log_softmax, activate}) {
    for (const RowTile& tile : {kThinTile, kFatTile, kFatHalfTile, kStridedTile, kF64Tile}) {
      const cudaError_t status = load_kernels({rows_kernel(operation, tile)});
      if (status != cudaSuccess) return status;
    }
  }
  return cudaSuccess;
}

cudaError_t launch_rows(const RowsProblem& problem, const RowsPlan& plan, const Queue& queue) {
  const bool joins = problem.operation != RowOperation::activate;
  const RowsParams params(problem, plan);
  return launch_kernel(
      rows_kernel(problem.operation, plan.tile), &params,
      {static_cast<int>(plan.all_blocks(problem.rows)), plan.block_threads(), 0, joins ? plan.blocks : 1},
      queue);
}

}  // namespace repro::cuda
