#pragma once

#include "kernels/cpu/target.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/reduce/problem.hpp"

namespace repro::cpu {

// Returns how many results had to be recomputed in integers.
std::int64_t reduce(const ReduceProblem& problem, Target target, ThreadPool& pool);

// Of a problem with one row. Its output is not used.
ExactSum exact_sum(const ReduceProblem& problem, Target target, ThreadPool& pool);

}  // namespace repro::cpu
