#pragma once

#include "kernels/cpu/target.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/elementwise/problem.hpp"

namespace repro::cpu {

void compute_elementwise(const ElementwiseProblem& problem, Target target, ThreadPool& pool);

// Every position is within the tables.
void rope(const RopeProblem& problem, Target target, ThreadPool& pool);

// An index outside the table gives zeros.
void gather_rows(const GatherProblem& problem, Target target, ThreadPool& pool);

}  // namespace repro::cpu
