#pragma once

#include "kernels/attention/problem.hpp"
#include "kernels/cpu/target.hpp"
#include "kernels/cpu/thread_pool.hpp"

namespace repro::cpu {

void ordered_attention(const AttentionProblem& problem, Target target, ThreadPool& pool);
void any_order_attention(const AttentionProblem& problem, Target target, ThreadPool& pool);
void attention_backward(const AttentionProblem& problem, const GradientViews& gradients, Target target,
                        ThreadPool& pool);
void write_cache(const CacheProblem& problem, Target target, ThreadPool& pool);

}  // namespace repro::cpu
