#pragma once

#include "kernels/cpu/target.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/selection/problem.hpp"

namespace repro::cpu {

void run_top_k(const TopKProblem& problem, Target target, ThreadPool& pool);
void run_sample(const SampleProblem& problem, Target target, ThreadPool& pool);

// The rows of a task. Waking a thread takes about as long as they do.
inline std::int64_t rows_to_rank_at_once(int length) { return arith::ceil_div(1 << 14, length + 32); }

}  // namespace repro::cpu
