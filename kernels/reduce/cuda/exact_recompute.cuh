// A row's sum in integers, by one block or several.
#pragma once

#include "kernels/reduce/cuda/cursor.cuh"
#include "repro/detail/block_sum.cuh"

namespace repro::cuda {

// It lives in shared memory. All threads call each function together.
template <DType kType, bool kProducts>
class Recomputer {
 public:
  using Sum = detail::SumOf<kType>;

  // Adds this block's share of the row to what other blocks have.
  __device__ void add_share_to(SharedRow& shared, const ReduceProblem& problem, std::int64_t row, int share,
                               int shares) {
    add_share(problem, row, share, shares);
    block_.add_total_to(sum_in(shared));
  }

  // The last block to finish its share writes the result. `shared` is zero before the first starts, and is
  // not used if there is one share.
  __device__ __noinline__ void finish_row(SharedRow* shared, const ReduceProblem& problem, std::int64_t row,
                                          int share, int shares) {
    add_share(problem, row, share, shares);
    if (shares > 1 && !gather_if_last(*shared, shares)) return;
    if (threadIdx.x == 0) problem.out.finish_exact(row, block_.total, room_);
    __syncthreads();
  }

 private:
  using Block = detail::BlockSum<Sum, kReduceThreads>;

  __device__ static Sum& sum_in(SharedRow& shared) { return *reinterpret_cast<Sum*>(shared.sum); }

  __device__ __noinline__ void add_share(const ReduceProblem& problem, std::int64_t row, int share,
                                         int shares) {
    // Each warp takes a range, which is no longer than the table allows.
    constexpr int kWarps = kReduceThreads / 32;
    constexpr std::int64_t kWarpStep = 32 * lane_step_terms(kType);
    const std::int64_t warp_length =
        min(arith::round_up(arith::ceil_div<std::int64_t>(problem.length, shares * kWarps), kWarpStep),
            std::int64_t{32} * Block::kTermsBetweenFlushes);
    block_.clear();
    for (std::int64_t k = share * kWarps * warp_length; k < problem.length;
         k += shares * kWarps * warp_length) {
      const std::int64_t begin = k + threadIdx.x / 32 * warp_length;
      TermCursor<kType, kProducts> cursor(problem, row, begin, min(begin + warp_length, problem.length),
                                          static_cast<int>(threadIdx.x % 32), 32);
      cursor.for_each_step_in_one_loop([&](const StepTerms<kType, kProducts>& terms) {
        terms.for_each([&](int pack, int i) {
          const auto x = detail::decode<kType>(terms.x.bits(pack, i));
          if constexpr (kProducts) {
            block_.add(x * detail::decode<kType>(terms.y.bits(pack, i)));
          } else {
            block_.add(x);
          }
        });
      });
      block_.flush();
    }
  }

  __device__ bool gather_if_last(SharedRow& shared, int shares) {
    block_.add_total_to(sum_in(shared));
    __threadfence();
    __syncthreads();
    const bool is_last = threadIdx.x == 0 &&
                         detail::AtomicUpdate::add(shared.arrivals, 1) + 1 == static_cast<unsigned>(shares);
    if (__syncthreads_or(is_last) == 0) return false;
    __threadfence();
    const volatile Sum& all = sum_in(shared);
    static_assert(Sum::kLimbs <= kReduceThreads);
    if (threadIdx.x < Sum::kLimbs) block_.total.limbs[threadIdx.x] = all.limbs[threadIdx.x];
    if (threadIdx.x == 0) block_.total.specials = all.specials;
    __syncthreads();
    return true;
  }

  Block block_;
  ScaledSum room_;
};

}  // namespace repro::cuda
