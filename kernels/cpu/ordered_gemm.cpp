#include "kernels/cpu/ordered_gemm.hpp"

#include <algorithm>
#include <bit>
#include <memory>
#include <vector>

#include "kernels/arith/tensor_core_block.hpp"
#include "kernels/cpu/pack.hpp"

namespace repro::cpu {
namespace {

// A strip of b then stays in L1, and the panels and sums in L2.
constexpr int kPanelDepth = 128;
constexpr int kMaxTileSide = 256;

struct Tiling {
  int rows;
  int cols;
  std::int64_t down;
  std::int64_t across;
};

// Large tiles spread the cost of packing; there must still be several for each thread.
Tiling choose_tiling(const Output& out, int threads) {
  const auto side = [](std::int64_t size) {
    return static_cast<int>(
        arith::round_up<std::int64_t>(std::min<std::int64_t>(size, kMaxTileSide), kStripRows));
  };
  Tiling tiling{side(out.rows), side(out.cols), 0, 0};
  while (true) {
    tiling.down = arith::ceil_div<std::int64_t>(out.rows, tiling.rows);
    tiling.across = arith::ceil_div<std::int64_t>(out.cols, tiling.cols);
    int& longer = tiling.rows >= tiling.cols ? tiling.rows : tiling.cols;
    if (threads == 1 || tiling.down * tiling.across >= std::int64_t{4} * threads || longer == kStripRows) {
      return tiling;
    }
    longer = side(longer / 2);
  }
}

// Uninitialised, and aligned to a cache line.
template <class T>
class AlignedArray {
 public:
  explicit AlignedArray(std::size_t count)
      : data_(static_cast<T*>(::operator new(count * sizeof(T), kAlignment))) {}
  [[nodiscard]] T* data() const { return data_.get(); }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Delete {
    void operator()(T* data) const { ::operator delete(data, kAlignment); }
  };
  std::unique_ptr<T, Delete> data_;
};

// One thread's memory, and its way through a tile.
class TileWorker {
 public:
  TileWorker(const GemmProblem& problem, const Target& target, const Tiling& tiling)
      : problem_(problem),
        target_(target),
        tiling_(tiling),
        tile_size_(static_cast<std::size_t>(tiling.rows) * tiling.cols),
        values_(static_cast<std::size_t>(tiling.rows + tiling.cols) * kPanelDepth),
        pairs_(static_cast<std::size_t>(tiling.rows + tiling.cols) * kPanelDepth / 2),
        sums_(tile_size_ * (1 + arith::tree_levels(problem.leaves.count))) {}

  void run(std::int64_t tile) {
    const Output& out = problem_.out;
    row_ = tile % tiling_.down * tiling_.rows;
    col_ = tile / tiling_.down * tiling_.cols;
    rows_ = static_cast<int>(std::min<std::int64_t>(tiling_.rows, out.rows - row_));
    cols_ = static_cast<int>(std::min<std::int64_t>(tiling_.cols, out.cols - col_));

    const arith::Leaves& leaves = problem_.leaves;
    if (leaves.count == 0) run_leaf(0, 0);
    for (std::int64_t leaf = 0; leaf < leaves.count; ++leaf) {
      run_leaf(leaf * leaves.length, std::min((leaf + 1) * leaves.length, problem_.k));
      add_to_tree(arith::tree_step(leaf, leaves.count));
    }
    for (int row = 0; row < rows_; ++row) {
      const float* sums = sums_.data() + static_cast<std::ptrdiff_t>(row) * tiling_.cols;
      for (int col = 0; col < cols_; ++col) problem_.finish(row_ + row, col_ + col, sums[col]);
    }
  }

 private:
  void run_leaf(std::int64_t first_k, std::int64_t end_k) {
    std::fill_n(sums_.data(), tile_size_, 0.0F);
    const std::ptrdiff_t b_offset = static_cast<std::ptrdiff_t>(tiling_.rows) * kPanelDepth;
    for (std::int64_t k = first_k; k < end_k; k += kPanelDepth) {
      const auto depth = static_cast<int>(std::min<std::int64_t>(end_k - k, kPanelDepth));
      const int padded_depth = arith::round_up(depth, arith::kMaxBlockLength);
      const Panel a{values_.data(), pairs_.data(), rows_, padded_depth};
      const Panel b{values_.data() + b_offset, pairs_.data() + b_offset / 2, cols_, padded_depth};
      pack(problem_.a, row_, k, depth, a);
      pack(problem_.b, col_, k, depth, b);
      target_.decode(a, problem_.a.dtype);
      target_.decode(b, problem_.a.dtype);
      target_.advance_chains(a, b, {sums_.data(), tiling_.cols}, problem_.a.dtype, problem_.arithmetic);
    }
  }

  void add_to_tree(const arith::TreeStep& step) {
    float* sums = sums_.data();
    const std::size_t used = static_cast<std::size_t>(rows_) * tiling_.cols;
    const auto lowest_of = [&](std::uint64_t levels) {
      return sums + tile_size_ * (1 + std::countr_zero(levels));
    };
    for (std::uint64_t levels = step.add_levels; levels != 0; levels &= levels - 1) {
      const float* waiting = lowest_of(levels);
      for (std::size_t i = 0; i < used; ++i) sums[i] = waiting[i] + sums[i];
    }
    if (step.park_level != 0) std::copy_n(sums, used, lowest_of(step.park_level));
  }

  const GemmProblem& problem_;
  const Target& target_;
  Tiling tiling_;
  std::size_t tile_size_;
  AlignedArray<float> values_;
  AlignedArray<std::uint32_t> pairs_;
  AlignedArray<float> sums_;  // the leaf in hand, then each level of the tree
  std::int64_t row_ = 0;
  std::int64_t col_ = 0;
  int rows_ = 0;
  int cols_ = 0;
};

}  // namespace

void ordered_gemm(const GemmProblem& problem, const Target& target, ThreadPool& pool) {
  // Columns fill the lanes, so a thin output goes sideways.
  const bool thin = problem.out.cols < kStripRows && problem.out.cols < problem.out.rows;
  const GemmProblem turned = thin ? problem.swapped() : problem;
  const Tiling tiling = choose_tiling(turned.out, pool.threads());
  const std::int64_t tiles = tiling.down * tiling.across;

  std::vector<TileWorker> workers;
  const auto threads = static_cast<std::size_t>(std::min<std::int64_t>(tiles, pool.threads()));
  workers.reserve(threads);
  while (workers.size() < threads) workers.emplace_back(turned, target, tiling);
  pool.run(tiles, [&](std::int64_t tile, int thread) { workers[thread].run(tile); });
}

}  // namespace repro::cpu
