// Operations on rows. A team keeps its row in registers, so memory is read once.
#include "kernels/arith/pairwise_sum.hpp"
#include "kernels/rows/cuda/launch.hpp"
#include "kernels/rows/cuda/share.cuh"

namespace repro::cuda {
namespace {

// kFamily stands for the operations that share its kernels.
template <RowOperation kFamily, class Real, RowTile kTile>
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
    start();
    const Real result = mean();
    if (seat_.leads) problem_.results.store(seat_.row, result);
  }

  __device__ __forceinline__ void find_greatest() {
    using Column = std::conditional_t<kTile.general, std::int64_t, int>;
    constexpr Column kNone = kTile.general ? INT64_MAX : INT32_MAX;
    start();
    Real best = Rules::kMasked;
    Column column = kNone;
    pass([&](std::int64_t round) {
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
    // Many prefetches of one line would queue for it.
    if (prefetches() && seat_.row == 0) {
      share_.prefetch(problem_.weight);
      share_.prefetch(problem_.bias);
    }
    start();
    // With few rows, a load after the sums would add its whole latency.
    Share weights = share_;
    Share biases = share_;
    if (kReadsAhead && problem_.weight.exists()) weights.read(problem_.weight);
    if (kReadsAhead && problem_.bias.exists()) biases.read(problem_.bias);
    if (is_kept() && problem_.sum.exists()) share_.write(problem_.sum);

    Real centre = 0;
    const auto recentre = [&] { share_.transform([=](Real value) { return value - centre; }); };
    if (problem_.operation == RowOperation::layer_norm) {
      centre = mean();
      if (is_kept()) recentre();
    }
    const Real squares = sum([&](Real value) {
      if (!is_kept()) value -= centre;
      return value * value;
    });
    Real rstd = Rules::rstd(squares, problem_.length, problem_.epsilon);
    if (team_.any_must_join(Rules::overflowed(squares))) [[unlikely]] {
      const Real shrunk = sum([&](Real value) {
        value = (is_kept() ? value : value - centre) * Rules::kShrink;
        return value * value;
      });
      if (Rules::overflowed(squares)) rstd = Rules::rstd_of_shrunk(shrunk, problem_.length, problem_.epsilon);
    }
    pass([&](std::int64_t) {
      if (!is_kept()) {
        if (problem_.sum.exists()) share_.write(problem_.sum);
        recentre();
      }
      share_.transform([=](Real value) { return value * rstd; });
      if (problem_.rounds_before_weight) share_.round_into(problem_.out.dtype);
      apply<kReadsAhead>(problem_.weight, weights, [](Real value, Real weight) { return value * weight; });
      apply<kReadsAhead>(problem_.bias, biases, [](Real value, Real bias) { return value + bias; });
      share_.write(problem_.out);
    });
    if (!seat_.leads) return;
    problem_.results.store(seat_.row, centre);
    problem_.rstd.store(seat_.row, rstd);
  }

  __device__ __forceinline__ void softmax() {
    start();
    const Real shift = Rules::shift(greatest_of_row(), problem_.zero_masked_rows);
    const auto share_of = [=](Real value) { return Functions::exp(value - shift); };
    const Real factor = Rules::softmax_factor(sum([=](Real& value) { return value = share_of(value); }));
    pass([&](std::int64_t) {
      if (!is_kept()) share_.transform(share_of);
      share_.transform([=](Real value) { return value * factor; });
      share_.write(problem_.out);
    });
  }

  __device__ __forceinline__ void take_logarithms() {
    start();
    const Real greatest = greatest_of_row();
    const Real shift = Rules::shift(greatest, false);
    const Real total = sum([=](Real& value) { return Functions::exp(value -= shift); });
    if (problem_.operation == RowOperation::logsumexp) {
      if (seat_.leads) problem_.results.store(seat_.row, Rules::logsumexp(greatest, total));
      return;
    }
    const Real log = Rules::log(total);
    pass([&](std::int64_t) {
      share_.transform([&](Real value) { return (is_kept() ? value : value - shift) - log; });
      share_.write(problem_.out);
    });
  }

 private:
  // Whether the team holds its whole row, which then keeps what each pass does to it.
  [[nodiscard]] __device__ __forceinline__ bool is_kept() const {
    return !kTile.general || params_.rounds == 1;
  }

  [[nodiscard]] __device__ __forceinline__ bool prefetches() const {
    return kTile.width > 1 && params_.plan.prefetches;
  }

  __device__ __forceinline__ static Real greater(Real left, Real right) {
    return Rules::Lane::greater(left, right);
  }

  __device__ __forceinline__ Real greatest_of_team(Real value) {
    return team_.reduce(value, Rules::kMasked, [](Real left, Real right) { return greater(left, right); });
  }

  __device__ __forceinline__ Real greatest_of_row() {
    Real greatest = Rules::kMasked;
    pass([&](std::int64_t) { greatest = greater(greatest, share_.greatest()); });
    return greatest_of_team(greatest);
  }

  __device__ __forceinline__ void load() {
    share_.read(problem_.x);
    if (kFamily != RowOperation::rms_norm || !problem_.residual.exists()) return;
    share_.read(problem_.residual, [](Real value, Real residual) { return value + residual; });
    share_.round_into(problem_.residual.dtype);
  }

  __device__ __forceinline__ void start() {
    if (prefetches()) share_.prefetch(problem_.x);
    ptx::follow_earlier_grid(false);
    if (is_kept()) load();
  }

  template <class Visit>
  __device__ __forceinline__ void pass(const Visit& visit) {
    if constexpr (!kTile.general) {
      visit(0);
    } else {
#pragma unroll 1
      for (std::int64_t round = 0; round < params_.rounds; ++round) {
        share_.go_to_round(round);
        if (!is_kept()) load();
        visit(round);
      }
    }
  }

  template <class Term>
  __device__ __forceinline__ Real sum(const Term& term) {
    constexpr bool kMasks = kFamily == RowOperation::mean || kFamily == RowOperation::rms_norm;
    arith::PairwiseSum<Real> upper_levels;
    Real subtree = 0;
    pass([&](std::int64_t round) {
      subtree = share_.template sum<kMasks>(team_, term);
      if (!is_kept()) upper_levels.add(round, subtree);
    });
    return is_kept() ? subtree + 0 : upper_levels.root(params_.rounds);
  }

  __device__ __forceinline__ Real mean() {
    return Rules::mean(sum([](Real value) { return value; }), problem_.length);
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

template <std::size_t kIndex>
constexpr RowTile kRowTileAt = kRowTiles[kIndex];

template <RowOperation kFamily, std::size_t kTileIndex>
__global__ void __launch_bounds__(32 * kMaxTeamWarps) on_rows(const __grid_constant__ RowsParams params) {
  constexpr RowTile kTile = kRowTileAt<kTileIndex>;
  using Real = std::conditional_t<kTile == kF64Tile, double, float>;
  if constexpr (kFamily == RowOperation::activate) {
    activate_share<Real, kTile>(params);
  } else {
    __shared__ TeamMemory memory;
    RowPasses<kFamily, Real, kTile> passes(params, memory);
    if constexpr (kFamily == RowOperation::mean) passes.find_mean();
    if constexpr (kFamily == RowOperation::argmax) passes.find_greatest();
    if constexpr (kFamily == RowOperation::rms_norm) passes.normalise();
    if constexpr (kFamily == RowOperation::softmax) passes.softmax();
    if constexpr (kFamily == RowOperation::log_softmax) passes.take_logarithms();
  }
}

template <RowOperation kFamily, std::size_t kTileIndex = 0>
const void* kernel_of_family(const RowTile& tile) {
  if constexpr (kTileIndex == kRowTiles.size()) {
    return nullptr;
  } else {
    if constexpr (has_kernel(kFamily, kRowTiles[kTileIndex])) {
      if (tile == kRowTiles[kTileIndex]) return reinterpret_cast<const void*>(on_rows<kFamily, kTileIndex>);
    }
    return kernel_of_family<kFamily, kTileIndex + 1>(tile);
  }
}

const void* rows_kernel(RowOperation operation, const RowTile& tile) {
  switch (operation) {
    case RowOperation::mean: return kernel_of_family<RowOperation::mean>(tile);
    case RowOperation::argmax: return kernel_of_family<RowOperation::argmax>(tile);
    case RowOperation::rms_norm:
    case RowOperation::layer_norm: return kernel_of_family<RowOperation::rms_norm>(tile);
    case RowOperation::softmax: return kernel_of_family<RowOperation::softmax>(tile);
    case RowOperation::activate: return kernel_of_family<RowOperation::activate>(tile);
    case RowOperation::log_softmax:
    case RowOperation::logsumexp: return kernel_of_family<RowOperation::log_softmax>(tile);
    default: return nullptr;
  }
}

}  // namespace

cudaError_t prepare_rows() {
  for (int index = 0; index <= static_cast<int>(RowOperation::activate); ++index) {
    for (const RowTile& tile : kRowTiles) {
      const void* kernel = rows_kernel(static_cast<RowOperation>(index), tile);
      const cudaError_t status = kernel != nullptr ? load_kernels({kernel}) : cudaSuccess;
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
