// The way from operands to outputs that every arithmetic shares: slabs, parts, runs, tree and epilogue.
#include "kernels/gemm/cpu/ordered_gemm.hpp"

#include <algorithm>
#include <bit>
#include <type_traits>
#include <vector>

#include "kernels/cpu/thread_memory.hpp"
#include "kernels/gemm/cpu/finish_line.hpp"
#include "kernels/gemm/cpu/kernels.hpp"
#include "kernels/gemm/cpu/tiling.hpp"

namespace repro::cpu {
namespace {

// i8 products go through f32 chains, which are exact while they stay within 2^24.
constexpr int kExactIntegerDepth = (1 << 24) / (128 * 128);

bool runs_in_parts(Family family) { return traits(family).element_bytes == 1; }

// The k that a kernel takes at once, in a tile of this many rows.
int slab_depth(Family family, int rows) {
  if (family == Family::fp8 || family == Family::widened_fp8) return arith::kPartDepth;
  if (rows > kThinRows) return is_replay(family) ? arith::kPartDepth : kIeeeDepth;
  return family == Family::int8 ? kExactIntegerDepth : kThinDepth;
}

// A slab that is written on demand has at most this many rows and k, so that it stays in L2.
constexpr int kWrittenSide = kIeeeDepth;

// A tile's share of a b that is written on demand.
struct WrittenRows {
  const WriteSlab& write;
  bool are_of_a;  // the tile is swapped
  std::int64_t product;
  std::int64_t first_row;
  std::uint16_t* room;

  [[nodiscard]] Slab slab(DType dtype, int rows, std::int64_t k, int depth) const {
    write({product, first_row, k, rows, depth, room});
    return slab_of({room, dtype, depth, 1}, rows, 0, depth);
  }
};

// One thread's memory, counted in sums. Each piece is a whole number of cache lines.
struct WorkerMemory {
  WorkerMemory(const GemmProblem& problem, const Tiling& tiling) {
    const int rows = arith::round_up(tiling.rows(), kStripRows);
    const int cols = arith::round_up(tiling.cols(), kStripRows);
    const bool replay = is_replay(problem.family);
    stride = tiling.sums_stride();
    tile = replay ? static_cast<std::size_t>(arith::round_up(tiling.rows(), 4)) * stride : tiling.sums();
    tiles = 1 + arith::tree_levels(problem.runs.count) + (runs_in_parts(problem.family) ? 1 : 0);
    // The last tile of any product may be thin.
    const int packed = tiling.rows() > kThinRows ? (rows + cols) * arith::kPartDepth * 3 / 2 : 0;
    panels = replay ? std::max(packed, kThinReplayPanels)
                    : tiling.ieee_panels(problem.family == Family::f64 ? 8 : 4);
  }

  [[nodiscard]] std::size_t size() const { return tile * tiles + panels; }

  int stride;
  std::size_t tile;
  int tiles;  // the run in hand, each level of the tree, and the part in hand
  int panels;
};

// Computes one tile. Sum is float, double or, for int8, std::int32_t.
template <class Sum>
class TileWorker {
  using Real = std::conditional_t<std::is_same_v<Sum, double>, double, float>;

 public:
  TileWorker(const GemmProblem& tile, Target target, const WorkerMemory& memory, void* start,
             const WrittenRows* written = nullptr)
      : tile_(tile),
        written_(written),
        target_(target),
        memory_(memory),
        rows_(static_cast<int>(tile.out.rows)),
        cols_(static_cast<int>(tile.out.cols)),
        used_(std::min(memory.tile, static_cast<std::size_t>(arith::round_up(rows_, 4)) * memory.stride)),
        sums_(static_cast<Sum*>(start)),
        part_(static_cast<Real*>(start) + memory.tile * (memory.tiles - 1)),
        panels_(part_ + memory.tile) {}

  // The subtree of `count` runs from `first` on.
  void add_runs(std::int64_t first, std::int64_t count) {
    const arith::Runs& runs = tile_.runs;
    if (count == 0) run_chain(0, 0);
    for (std::int64_t run = 0; run < count; ++run) {
      run_chain(runs.first_k(first + run), runs.first_k(first + run + 1));
      add_to_tree(arith::tree_step(run, count));
    }
  }

  void save_subtree(Sum* subtree) const { std::copy_n(sums_, used_, subtree); }

  // They lie a tile's memory apart.
  void add_subtrees(const Sum* subtrees, std::int64_t count) {
    for (std::int64_t subtree = 0; subtree < count; ++subtree) {
      std::copy_n(subtrees + subtree * memory_.tile, used_, sums_);
      add_to_tree(arith::tree_step(subtree, count));
    }
  }

  void finish() {
    for (int row = 0; row < rows_; ++row) {
      finish_line(tile_, target_, row, 0, cols_, sums_ + row * memory_.stride, panels_);
    }
  }

 private:
  void run_chain(std::int64_t first_k, std::int64_t end_k) {
    std::fill_n(sums_, used_, Sum{});
    const int step = std::min(slab_depth(tile_.family, rows_), written_ != nullptr ? kWrittenSide : INT_MAX);
    for (std::int64_t k = first_k; k < end_k; k += step) {
      const auto depth = static_cast<int>(std::min<std::int64_t>(end_k - k, step));
      if (runs_in_parts(tile_.family)) {
        std::fill_n(part_, used_, Real{});
        advance(k, depth, part_);
        add_part(k / arith::kPartDepth);
      } else if constexpr (std::is_same_v<Sum, Real>) {
        advance(k, depth, sums_);
      }
    }
  }

  void advance(std::int64_t k, int depth, Real* chains) const {
    const auto slab = [&](const Operand& operand, int rows, bool is_a) {
      const bool is_written = written_ != nullptr && written_->are_of_a == is_a;
      return is_written ? written_->slab(operand.dtype, rows, k, depth) : slab_of(operand, rows, k, depth);
    };
    const Slab a = slab(tile_.a, rows_, true);
    const Slab b = slab(tile_.b, cols_, false);
    const auto& kernels = kernels_for<ChainKernels>(target_);
    const Sums<Real> sums{chains, memory_.stride};
    if constexpr (std::is_same_v<Sum, double>) {
      kernels.f64(a, b, sums, panels_);
    } else if (is_replay(tile_.family)) {
      const auto replay = rows_ > kThinRows ? kernels.replay : kernels.thin_replay;
      replay(a, b, sums, panels_, arith::tensor_core(a.dtype, b.dtype, tile_.arithmetic));
    } else {
      kernels.f32(a, b, sums, panels_);
    }
  }

  void add_part([[maybe_unused]] std::int64_t part) {
    if constexpr (std::is_same_v<Sum, float>) {
      if (tile_.block_scales) return add_scaled_part(part);
    }
    for (std::size_t i = 0; i < used_; ++i) sums_[i] += static_cast<Sum>(part_[i]);
  }

  void add_scaled_part(std::int64_t part) {
    for (int row = 0; row < rows_; ++row) {
      const float scale_a = tile_.a.scales.at(row, part);
      for (int col = 0, i = row * memory_.stride; col < cols_; ++col, ++i) {
        sums_[i] = arith::add_part(sums_[i], part_[i], scale_a, tile_.b.scales.at(col, part));
      }
    }
  }

  void add_to_tree(const arith::TreeStep& step) {
    const auto lowest_of = [&](std::uint64_t levels) {
      return sums_ + memory_.tile * (1 + std::countr_zero(levels));
    };
    for (std::uint64_t levels = step.add_levels; levels != 0; levels &= levels - 1) {
      const Sum* waiting = lowest_of(levels);
      for (std::size_t i = 0; i < used_; ++i) sums_[i] = waiting[i] + sums_[i];
    }
    if (step.park_level != 0) std::copy_n(sums_, used_, lowest_of(step.park_level));
  }

  const GemmProblem& tile_;
  const WrittenRows* written_;
  Target target_;
  const WorkerMemory& memory_;
  int rows_;
  int cols_;
  std::size_t used_;  // of each tile of sums; a replay works on four rows at once
  Sum* sums_;
  Real* part_;
  Real* panels_;
};

// Threads share a long product's runs, in subtrees of a power of two, unless it has tiles enough for all.
std::int64_t runs_per_task(const GemmProblem& problem, std::int64_t tiles, int threads) {
  constexpr int kTasksPerThread = 4;
  std::int64_t runs = std::int64_t{1} << arith::tree_levels(problem.runs.count);
  if (problem.k <= arith::kRunDepth || threads == 1) return runs;
  while (runs > 1 && tiles * arith::ceil_div(problem.runs.count, runs) < kTasksPerThread * threads) runs /= 2;
  return runs;
}

template <class Sum>
void run_tiles(const GemmProblem& problem, Target target, ThreadPool& pool, const WriteSlab& write_b) {
  const std::int64_t runs = problem.runs.count;
  const std::int64_t threads_per_tile = problem.k > arith::kRunDepth ? runs : 1;
  const Tiling tiling(problem,
                      static_cast<int>(arith::ceil_div<std::int64_t>(pool.threads(), threads_per_tile)),
                      write_b ? kWrittenSide : INT_MAX);
  const WorkerMemory memory(problem, tiling);
  const std::int64_t share = runs_per_task(problem, tiling.tiles(), pool.threads());
  const std::int64_t subtrees = std::max<std::int64_t>(arith::ceil_div(runs, share), 1);
  const std::int64_t tasks = tiling.tiles() * subtrees;
  const std::size_t worker_bytes = memory.size() * sizeof(Sum);
  const ThreadMemory threads(pool, tasks, worker_bytes + (write_b ? 2 * kWrittenSide * kWrittenSide : 0));
  std::vector<Sum> sums(subtrees == 1 ? 0 : tasks * memory.tile);

  pool.run(tasks, [&](std::int64_t task, int thread) {
    const GemmProblem tile = tiling.tile(task / subtrees);
    const Window place = tiling.window(task / subtrees);
    const WrittenRows written{write_b, tiling.is_swapped(), place.product,
                              tiling.is_swapped() ? place.row : place.col,
                              reinterpret_cast<std::uint16_t*>(threads.of(thread) + worker_bytes)};
    TileWorker<Sum> worker(tile, target, memory, threads.of(thread), write_b ? &written : nullptr);
    const std::int64_t first = task % subtrees * share;
    worker.add_runs(first, std::min(share, runs - first));
    subtrees == 1 ? worker.finish() : worker.save_subtree(&sums[task * memory.tile]);
  });
  if (subtrees == 1) return;
  pool.run(tiling.tiles(), [&](std::int64_t index, int thread) {
    const GemmProblem tile = tiling.tile(index);
    TileWorker<Sum> worker(tile, target, memory, threads.of(thread));
    worker.add_subtrees(&sums[index * subtrees * memory.tile], subtrees);
    worker.finish();
  });
}

}  // namespace

void ordered_gemm(const GemmProblem& problem, Target target, ThreadPool& pool, const WriteSlab& write_b) {
  if (problem.family == Family::f64) return run_tiles<double>(problem, target, pool, write_b);
  if (problem.family == Family::int8) return run_tiles<std::int32_t>(problem, target, pool, write_b);
  run_tiles<float>(problem, target, pool, write_b);
}

}  // namespace repro::cpu
