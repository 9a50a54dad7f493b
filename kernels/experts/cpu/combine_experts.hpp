#pragma once

#include "kernels/cpu/target.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/experts/problem.hpp"

namespace repro::cpu {

void combine_experts(const ExpertsProblem& problem, Target target, ThreadPool& pool);

}  // namespace repro::cpu
