#pragma once

#include <functional>

#include "kernels/cpu/target.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/gemm/problem.hpp"

namespace repro::cpu {

// Room for some rows of a 16-bit b, one after another, over a range of k that lies on multiples of 16.
struct SlabOfB {
  std::int64_t product;
  std::int64_t first_row;
  std::int64_t first_k;
  int rows;
  int depth;
  std::uint16_t* data;
};

// For a b that is not in memory. Threads call it at once, for each slab as they need it. It must not throw.
using WriteSlab = std::function<void(const SlabOfB& slab)>;

// If memory runs out it throws std::bad_alloc, before it writes anything.
void ordered_gemm(const GemmProblem& problem, Target target, ThreadPool& pool,
                  const WriteSlab& write_b = nullptr);

}  // namespace repro::cpu
