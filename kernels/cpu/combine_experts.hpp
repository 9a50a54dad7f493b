#pragma once

#include "kernels/cpu/thread_pool.hpp"
#include "kernels/experts_problem.hpp"

namespace repro::cpu {

void combine_experts(const ExpertsProblem& problem, ThreadPool& pool);

}  // namespace repro::cpu
