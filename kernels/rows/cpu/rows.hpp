#pragma once

#include "kernels/cpu/target.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/rows/problem.hpp"

namespace repro::cpu {

void run_rows(const RowsProblem& problem, Target target, ThreadPool& pool);

}  // namespace repro::cpu
