// If memory runs out, each of these throws std::bad_alloc before it writes anything.
#pragma once

#include "kernels/cpu/target.hpp"
#include "kernels/cpu/thread_pool.hpp"
#include "kernels/weights/problem.hpp"

namespace repro::cpu {

void pack_weights(const weights::PackProblem& problem, ThreadPool& pool);

void decode_weights(const weights::DecodeProblem& problem, Target target, ThreadPool& pool);

// For the formats that are decoded into a's type.
void multiply_decoded(const weights::ProductProblem& problem, Target target, ThreadPool& pool);

// For GGUF's.
void multiply_blocks(const weights::ProductProblem& problem, Target target, ThreadPool& pool);

}  // namespace repro::cpu
