// A merge sort of rows. Blocks sort tiles, and then each kernel merges pairs of sorted spans. Only the first
// k of a span are kept.
#include <algorithm>
#include <bit>

#include "kernels/cuda/runs.cuh"
#include "kernels/ptx/grid.cuh"
#include "kernels/selection/cuda/launch.hpp"
#include "kernels/selection/ranking.hpp"

namespace repro::cuda {
namespace {

constexpr int kSortThreads = kSortTile / kRunLength;

struct SortParams {
  TopKProblem problem;
  // If there are indices, they are the one row, in place of x.
  ConstIndexView indices = {};
  std::int64_t destinations = 0;
  int* counter = nullptr;
  std::int64_t first_row = 0;  // of the batch
  int tiles = 1;               // of a row
  int span = 0;                // what is sorted: after `sort_tiles`, and before `merge_spans`
  const void* from = nullptr;  // the batch's items
  void* to = nullptr;          // Without it, the items go to the problem's outputs.

  template <class Item>
  __device__ __forceinline__ void store(std::int64_t row, int col, Item item) const {
    if (to == nullptr) return problem.store(first_row + row, col, column_of(item));
    static_cast<Item*>(to)[row * problem.length + col] = item;
  }
};

// A gap after each run keeps the threads' runs in different banks.
template <class Item>
struct SortTile {
  __device__ __forceinline__ Item& operator[](int index) { return items[index + index / kRunLength]; }

  // Replaces the tile with the threads' runs.
  __device__ __forceinline__ void set(const Item (&run)[kRunLength]) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRunLength; ++i) (*this)[static_cast<int>(threadIdx.x) * kRunLength + i] = run[i];
    __syncthreads();
  }

  // This thread's run of what merging `first` to `middle` with `middle` to `end` gives.
  __device__ __forceinline__ void merge(int first, int middle, int end, Item (&run)[kRunLength]) {
    const int earlier = min(static_cast<int>(threadIdx.x) * kRunLength, end) - first;
    int low = max(0, earlier - (end - middle));
    for (int high = min(earlier, middle - first); low < high;) {
      const int probe = (low + high) / 2;
      if ((*this)[first + probe] < (*this)[middle + earlier - 1 - probe]) {
        low = probe + 1;
      } else {
        high = probe;
      }
    }
    const auto at = [&](int index, int limit) { return index < limit ? (*this)[index] : ~Item{0}; };
    int left = first + low;
    int right = middle + earlier - low;
    Item left_item = at(left, middle);
    Item right_item = at(right, end);
#pragma unroll
    for (Item& item : run) {
      const bool takes_left = left_item < right_item;
      item = takes_left ? left_item : right_item;
      left += takes_left ? 1 : 0;
      right += takes_left ? 0 : 1;
      (takes_left ? left_item : right_item) = at(takes_left ? left : right, takes_left ? middle : end);
    }
  }

  Item items[kSortTile + kSortThreads];
};

template <class Real>
__device__ __forceinline__ void load_items(const SortParams& params, std::int64_t row, int col,
                                           RankItem<Real> (&run)[kRunLength]) {
  const TopKProblem& problem = params.problem;
  const int left = row < problem.rows ? problem.length - col : 0;
  Real values[kRunLength] = {};
  const bool sorts_indices = sizeof(Real) == 4 && params.indices.data != nullptr;
  if (!sorts_indices) {
    load_run(problem.x.data, problem.x.dtype, {problem.x.index(row, col), problem.x.col_stride, left},
             values);
  }
#pragma unroll
  for (int i = 0; i < kRunLength; ++i) {
    run[i] = i >= left ? ~RankItem<Real>{0}
             : sorts_indices
                 ? destination_item(load_index(params.indices, col + i), params.destinations, col + i)
                 : rank_item(values[i], problem.descending, col + i);
  }
}

// A tile is a part of a long row, or several short ones, each padded to the span.
template <class Real>
__global__ void __launch_bounds__(kSortThreads) sort_tiles(const __grid_constant__ SortParams params) {
  using Item = RankItem<Real>;
  __shared__ SortTile<Item> tile;
  const TopKProblem& problem = params.problem;
  const int span_log2 = __ffs(params.span) - 1;
  const std::int64_t tile_row = std::int64_t{blockIdx.x / params.tiles} * (kSortTile >> span_log2);
  const int tile_col = static_cast<int>(blockIdx.x % params.tiles) * kSortTile;
  const int own = static_cast<int>(threadIdx.x) * kRunLength;
  ptx::follow_earlier_grid(false);
  if (params.counter != nullptr && blockIdx.x == 0 && own == 0) *params.counter = 0;

  Item run[kRunLength];
  load_items<Real>(params, params.first_row + tile_row + (own >> span_log2),
                   tile_col + (own & (params.span - 1)), run);
#pragma unroll
  for (int round = 0; round < kRunLength; ++round) {
#pragma unroll
    for (int i = round % 2; i + 1 < kRunLength; i += 2) {
      const Item lower = run[i];
      const Item upper = run[i + 1];
      run[i] = upper < lower ? upper : lower;
      run[i + 1] = upper < lower ? lower : upper;
    }
  }
  tile.set(run);
#pragma unroll 1
  for (int half = kRunLength; half < params.span; half *= 2) {
    const int first = own & -2 * half;
    tile.merge(first, first + half, first + 2 * half, run);
    tile.set(run);
  }
  const int kept = min(problem.k, problem.length - tile_col);
#pragma unroll 4
  for (int place = static_cast<int>(threadIdx.x); place < kSortTile; place += kSortThreads) {
    const std::int64_t row = tile_row + (place >> span_log2);
    const int rank = place & (params.span - 1);
    if (rank < kept && params.first_row + row < problem.rows) params.store(row, tile_col + rank, tile[place]);
  }
}

// How many of the first `count` merged items come from the left. A warp probes 32 places at a time.
template <class Item>
__device__ __forceinline__ int share_of_left(const Item* left, int left_size, const Item* right,
                                             int right_size, int count) {
  int low = max(0, count - right_size);
  for (int high = min(count, left_size); low < high;) {
    const int step = arith::ceil_div(high - low, 32);
    const int probe = low + static_cast<int>(threadIdx.x % 32) * step;
    const int taken =
        __popc(__ballot_sync(kWholeWarp, probe < high && left[probe] < right[count - 1 - probe]));
    high = min(high, low + taken * step);
    if (taken > 0) low += (taken - 1) * step + 1;
  }
  return low;
}

// A block makes one tile of what a pair of spans merges into.
template <class Item>
__global__ void __launch_bounds__(kSortThreads) merge_spans(const __grid_constant__ SortParams params) {
  __shared__ SortTile<Item> tile;
  __shared__ int cuts[2];
  const TopKProblem& problem = params.problem;
  const std::int64_t row = blockIdx.x / params.tiles;
  const int tile_col = static_cast<int>(blockIdx.x % params.tiles) * kSortTile;
  const int pair_col = tile_col & -2 * params.span;
  const int most = min(params.span, problem.k);
  const int left_size = min(most, problem.length - pair_col);
  const int right_size = max(min(most, problem.length - pair_col - params.span), 0);
  const int earlier = tile_col - pair_col;
  const int count = min(min(left_size + right_size, problem.k) - earlier, kSortTile);
  ptx::follow_earlier_grid(false);
  if (count <= 0) return;

  const Item* left = static_cast<const Item*>(params.from) + row * problem.length + pair_col;
  const Item* right = left + params.span;
  const auto thread = static_cast<int>(threadIdx.x);
  if (thread < 64) {
    const int cut = share_of_left(left, left_size, right, right_size, earlier + thread / 32 * count);
    if (thread % 32 == 0) cuts[thread / 32] = cut;
  }
  __syncthreads();
  const int middle = cuts[1] - cuts[0];
  left += cuts[0];
  right += earlier - cuts[0];
  Item run[kRunLength];
#pragma unroll
  for (int i = 0; i < kRunLength; ++i) {
    const int place = min(i * kSortThreads + thread, count - 1);
    run[i] = *(place < middle ? left + place : right + (place - middle));
  }
#pragma unroll
  for (int i = 0; i < kRunLength; ++i) tile[i * kSortThreads + thread] = run[i];
  __syncthreads();
  tile.merge(0, middle, count, run);
  tile.set(run);
#pragma unroll 4
  for (int place = thread; place < count; place += kSortThreads)
    params.store(row, tile_col + place, tile[place]);
}

const void* tile_kernel(bool in_f64) {
  return in_f64 ? reinterpret_cast<const void*>(sort_tiles<double>)
                : reinterpret_cast<const void*>(sort_tiles<float>);
}

const void* merge_kernel(bool in_f64) {
  return in_f64 ? reinterpret_cast<const void*>(merge_spans<RankItem<double>>)
                : reinterpret_cast<const void*>(merge_spans<RankItem<float>>);
}

// The kernels write to the two buffers in turn. The last writes to `result`: the first buffer, or null.
cudaError_t sort_batch(SortParams params, std::int64_t rows, void* const (&buffers)[2], void* result,
                       const Queue& queue) {
  const int length = params.problem.length;
  const bool in_f64 = params.problem.x.dtype == DType::f64;
  params.tiles = arith::ceil_div(length, kSortTile);
  params.span = std::clamp(static_cast<int>(std::bit_ceil<unsigned>(length)), kRunLength, kSortTile);
  const std::int64_t blocks = arith::ceil_div<std::int64_t>(rows, kSortTile / params.span) * params.tiles;
  const auto launch = [&](const void* kernel, int later_kernels) {
    params.from = params.to;
    params.to = later_kernels == 0 ? result : buffers[later_kernels % 2];
    return launch_kernel(kernel, &params, {static_cast<int>(blocks), kSortThreads}, queue);
  };
  auto merges = static_cast<int>(std::bit_width<unsigned>(params.tiles - 1));
  cudaError_t status = launch(tile_kernel(in_f64), merges);
  for (; merges > 0 && status == cudaSuccess; params.span *= 2)
    status = launch(merge_kernel(in_f64), --merges);
  return status;
}

}  // namespace

cudaError_t prepare_sort() {
  return load_kernels({tile_kernel(false), tile_kernel(true), merge_kernel(false), merge_kernel(true)});
}

cudaError_t launch_sort(const TopKProblem& problem, std::int64_t batch_rows, void* scratch,
                        const Queue& queue) {
  void* second = static_cast<std::byte*>(scratch) + batch_rows * sort_bytes_per_row(problem) / 2;
  cudaError_t status = cudaSuccess;
  for (std::int64_t row = 0; row < problem.rows && status == cudaSuccess; row += batch_rows) {
    status = sort_batch({.problem = problem, .first_row = row}, std::min(batch_rows, problem.rows - row),
                        {scratch, second}, nullptr, queue);
  }
  return status;
}

cudaError_t launch_index_sort(const ConstIndexView& indices, std::int64_t destinations, std::uint64_t* sorted,
                              std::uint64_t* spare, int* counter, const Queue& queue) {
  TopKProblem problem;
  problem.rows = 1;
  problem.length = problem.k = static_cast<int>(indices.size);
  return sort_batch({problem, indices, destinations, counter}, 1, {sorted, spare}, sorted, queue);
}

}  // namespace repro::cuda
