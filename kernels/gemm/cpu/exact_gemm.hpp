#pragma once

#include "kernels/cpu/target.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/gemm/problem.hpp"

namespace repro::cpu {

// Returns how many outputs had to be recomputed one by one. If memory runs out it throws std::bad_alloc,
// before it writes anything.
std::int64_t exact_gemm(const GemmProblem& problem, Target target, ThreadPool& pool);

}  // namespace repro::cpu
