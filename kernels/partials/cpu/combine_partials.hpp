#pragma once

#include "kernels/cpu/target.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/partials/problem.hpp"

namespace repro::cpu {

void combine_partials(const CombineProblem& problem, Target target, ThreadPool& pool);

}  // namespace repro::cpu
