#pragma once

#include "kernels/cpu/target.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/q8_0/problem.hpp"

namespace repro::cpu {

void quantise_q8_0(const QuantiseProblem& problem, Target target, ThreadPool& pool);
void dequantise_q8_0(const DequantiseProblem& problem, Target target, ThreadPool& pool);

}  // namespace repro::cpu
