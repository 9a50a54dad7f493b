// cuDNN's fused attention, loaded at run time.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <string>

#include "repro/attention.hpp"

namespace repro::bench {

// Returns what queues one call. It throws if cuDNN has no kernel for it. The views are bf16 or f16.
using AttentionPeer =
    std::function<std::function<void()>(const ConstHeadsView& queries, const ConstHeadsView& keys,
                                        const ConstHeadsView& values, const HeadsView& out, bool causal)>;

// Returns the library's version. If it cannot be loaded, `peer` stays empty, and it says why.
std::string load_cudnn_attention(AttentionPeer& peer, cudaStream_t stream);

}  // namespace repro::bench
