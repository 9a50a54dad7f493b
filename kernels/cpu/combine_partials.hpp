#pragma once

#include "kernels/combine_problem.hpp"
#include "kernels/cpu/target.hpp"
#include "kernels/cpu/thread_pool.hpp"

namespace repro::cpu {

void combine_partials(const CombineProblem& problem, const Target& target, ThreadPool& pool);

}  // namespace repro::cpu
