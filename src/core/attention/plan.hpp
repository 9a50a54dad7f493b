// Which kernels take a call of attention, and the scratch that they need. It needs no GPU.
#pragma once

#include "kernels/attention/cuda/plan.hpp"
#include "src/core/attention/call.hpp"
#include "src/core/gpu.hpp"

namespace repro::core {

bool suits_hopper(const AttentionCall& call, const Gpu& gpu);
bool suits_decoding(const AttentionCall& call, const Gpu& gpu);

// The fastest plan within so much scratch, or else the one that needs least.
cuda::AttentionPlan plan_attention(const AttentionCall& call, const Gpu& gpu, std::size_t most_bytes);

// Returns the bytes. With a `start`, it also gives each part its address.
std::size_t lay_out_scratch(const AttentionCall& call, const cuda::AttentionPlan& plan, void* start,
                            cuda::AttentionScratch& scratch);
std::size_t scratch_bytes(const AttentionCall& call, const cuda::AttentionPlan& plan);

ScratchSize scratch_size(const AttentionCall& call, const Gpu& gpu);

}  // namespace repro::core
