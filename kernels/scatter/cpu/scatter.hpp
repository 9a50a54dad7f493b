#pragma once

#include "kernels/cpu/target.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/scatter/problem.hpp"

namespace repro::cpu {

void run_scatter_add(const ScatterProblem& problem, Target target, ThreadPool& pool);
void run_expert_sort(const ExpertSortProblem& problem);

}  // namespace repro::cpu
