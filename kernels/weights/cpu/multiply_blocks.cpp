// GGUF's products: the activations are quantised once, and then threads share tiles of outputs.
#include <algorithm>
#include <bit>
#include <span>
#include <vector>

#include "kernels/cpu/thread_memory.hpp"
#include "kernels/gemm/cpu/finish_line.hpp"
#include "kernels/weights/cpu/kernels.hpp"
#include "kernels/weights/cpu/weights.hpp"

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

namespace repro::cpu {
namespace {

// Rows of a are quantised and multiplied in windows of about this size.
constexpr std::int64_t kActivationWindowBytes = 16 << 20;
constexpr int kBlockTileCols = 256;
// An odd number of cache lines spreads a tile's rows over the sets of L1.
constexpr int kBlockSumsStride = kBlockTileCols + kCacheLine / sizeof(float);

// Less work than this is done sooner than a thread wakes.
constexpr double kActivationsWorthThreads = 1 << 16;
constexpr double kProductsWorthThreads = 1 << 21;
// Reading and unpacking a weight takes as long as this many products.
constexpr int kProductsPerUnpacking = 8;

const BlockKernels& block_kernels([[maybe_unused]] Target target) {
#if defined(__x86_64__)
  if (target == Target::avx512 && __builtin_cpu_supports("avx512vnni")) return kernels_with_byte_dots();
  if (target != Target::portable) return compiled_kernels<BlockKernels, Target::avx2>();
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) return kernels_with_byte_dots();
#endif
  return compiled_kernels<BlockKernels, Target::portable>();
}

// Rows of a that meet the same weights. Those of one tile follow those of the last.
struct RowTile {
  std::int64_t product;
  std::int64_t first;
  int rows;
};

std::vector<RowTile> cut_row_tiles(const GemmProblem& gemm) {
  std::vector<RowTile> tiles;
  for (std::int64_t product = 0, row = 0; product < gemm.products; ++product) {
    const std::int64_t end =
        gemm.groups.exist() ? gemm.groups.end_of(product, row, gemm.out.rows) : gemm.out.rows;
    for (auto left = arith::ceil_div<std::int64_t>(end - row, kBlockTileRows); left > 0; --left) {
      tiles.push_back({product, row, static_cast<int>(arith::ceil_div(end - row, left))});
      row += tiles.back().rows;
    }
  }
  return tiles;
}

class BlockProduct {
 public:
  BlockProduct(const weights::ProductProblem& problem, Target target, ThreadPool& pool)
      : gemm_(problem.gemm),
        weights_(problem.weights),
        target_(target),
        pool_(pool),
        kernels_(block_kernels(target).of_format(problem.weights.layout.format)),
        sub_blocks_(gemm_.k / weights::kSubBlock),
        tile_sums_(std::min<std::int64_t>(gemm_.out.rows, kBlockTileRows) * kBlockSumsStride),
        thread_sums_(tile_sums_ * (1 + arith::tree_levels(gemm_.runs.count))) {}

  void run() {
    const std::vector<RowTile> tiles = cut_row_tiles(gemm_);
    if (tiles.empty()) return;
    const std::int64_t window_rows = std::min(
        tiles.back().first + tiles.back().rows,
        std::max<std::int64_t>(kActivationWindowBytes / std::int64_t{sizeof(ActivationCodes)} / sub_blocks_,
                               kBlockTileRows));
    const auto take_pieces = [&](Pieces pieces) {
      activations_ = pieces.take<ActivationCodes>(window_rows * sub_blocks_);
      sums_ = pieces.take<float>(pool_.threads() * thread_sums_);
      return pieces.bytes();
    };
    const ThreadMemory memory(pool_, 1, take_pieces(Pieces()));
    take_pieces(Pieces(memory.of(0)));

    for (auto first = tiles.begin(); first != tiles.end();) {
      const auto end = std::find_if(first, tiles.end(), [&](const RowTile& tile) {
        return tile.first + tile.rows > first->first + window_rows;
      });
      run_window({first, end});
      first = end;
    }
  }

 private:
  void share(std::int64_t tasks, bool is_worth_threads, const auto& task) {
    if (is_worth_threads) return pool_.run(tasks, task);
    for (std::int64_t index = 0; index < tasks; ++index) task(index, 0);
  }

  void run_window(std::span<const RowTile> tiles) {
    const auto activations_of = [&](const RowTile& tile) {
      return activations_ + (tile.first - tiles.front().first) * sub_blocks_;
    };
    const std::int64_t count = std::ssize(tiles);
    const auto rows = static_cast<double>(tiles.back().first + tiles.back().rows - tiles.front().first);
    const auto k = static_cast<double>(gemm_.k);

    // Tasks divide K, so that no two write to the same cache lines.
    const auto slabs = arith::ceil_div<std::int64_t>(gemm_.k, kSlabDepth);
    share(count * slabs, rows * k >= kActivationsWorthThreads, [&](std::int64_t task, int /*thread*/) {
      const RowTile& tile = tiles[task / slabs];
      quantise(tile, task % slabs * kSlabDepth, activations_of(tile));
    });

    constexpr int kTilesPerThread = 8;
    const std::int64_t n = gemm_.out.cols;
    std::int64_t cols = kBlockTileCols;
    while (cols > kBandCols && pool_.threads() > 1 && count * n < cols * kTilesPerThread * pool_.threads())
      cols /= 2;
    const std::int64_t across = arith::ceil_div(n, cols);
    const double products =
        (rows + static_cast<double>(count * kProductsPerUnpacking)) * static_cast<double>(n) * k;
    share(count * across, products >= kProductsWorthThreads, [&](std::int64_t task, int thread) {
      const RowTile& tile = tiles[task / across];
      const std::int64_t col = task % across * cols;
      multiply(tile, activations_of(tile), col, static_cast<int>(std::min(cols, n - col)),
               sums_ + thread * thread_sums_);
    });
  }

  void quantise(const RowTile& tile, std::int64_t k, ActivationCodes* activations) const {
    const Slab a = slab_of(gemm_.a, 0, k, static_cast<int>(std::min<std::int64_t>(gemm_.k - k, kSlabDepth)));
    alignas(kCacheLine) float widened[kSlabDepth];
    for (int row = 0; row < tile.rows; ++row) {
      const char* const line = a.data + (tile.first + row) * a.row_stride;
      const bool is_ready = lies_ready(gemm_.a);
      if (!is_ready)
        kernels_for<LineKernels<float>>(target_).widen({line, a.dtype, a.k_stride, a.depth}, a.depth,
                                                       widened);
      kernels_.quantise(is_ready ? reinterpret_cast<const float*>(line) : widened, a.depth,
                        activations + k / weights::kSubBlock * tile.rows + row, tile.rows);
    }
  }

  // `sums` has room for the run in hand, and for each level of the tree.
  void multiply(const RowTile& tile, const ActivationCodes* activations, std::int64_t col, int cols,
                float* sums) const {
    const weights::Layout& layout = weights_.layout;
    const arith::Runs& runs = gemm_.runs;
    const int used = (tile.rows - 1) * kBlockSumsStride + arith::round_up(cols, kBandCols);
    const auto lowest_of = [&](std::uint64_t levels) {
      return sums + tile_sums_ * (1 + std::countr_zero(levels));
    };
    for (std::int64_t run = 0; run < runs.count; ++run) {
      const std::int64_t k = runs.first_k(run);
      std::fill_n(sums, used, 0.0F);
      kernels_.add_parts({activations + k / weights::kSubBlock * tile.rows, tile.rows,
                          weights_.tile(tile.product, col / weights::kTileRows, k / layout.tile_depth),
                          layout.strip_bytes, cols, static_cast<int>(runs.first_k(run + 1) - k), sums,
                          kBlockSumsStride});
      const arith::TreeStep step = arith::tree_step(run, runs.count);
      for (std::uint64_t levels = step.add_levels; levels != 0; levels &= levels - 1)
        std::transform(sums, sums + used, lowest_of(levels), sums, std::plus{});
      if (step.park_level != 0) std::copy_n(sums, used, lowest_of(step.park_level));
    }
    const GemmProblem product = gemm_.at(tile.product);
    alignas(kCacheLine) float values[kBlockTileCols] = {};
    for (int row = 0; row < tile.rows; ++row)
      finish_line(product, target_, tile.first + row, col, cols, sums + row * kBlockSumsStride, values);
  }

  static constexpr int kSlabDepth = 2 * weights::kPartDepth;

  const GemmProblem& gemm_;
  const weights::Packed& weights_;
  Target target_;
  ThreadPool& pool_;
  FormatKernels kernels_;
  std::int64_t sub_blocks_;  // in a row
  std::int64_t tile_sums_;
  std::int64_t thread_sums_;
  ActivationCodes* activations_ = nullptr;  // of the window in hand
  float* sums_ = nullptr;
};

}  // namespace

void multiply_blocks(const weights::ProductProblem& problem, Target target, ThreadPool& pool) {
  BlockProduct(problem, target, pool).run();
}

}  // namespace repro::cpu
