// Attention, written plainly from docs/arithmetic.md. It shares only the constants of exp and log with the
// library. Each function takes what the library's does, and checks nothing. 16-bit inputs that name no
// arithmetic get `hopper`, as on a CPU.
#pragma once

#include "reference/attention_keys.hpp"

namespace repro::reference {

// Segments start at each multiple of the first length below the place, and of the second from there on.
inline constexpr std::int64_t kShortSegmentLength = 512;
inline constexpr std::int64_t kLongSegmentLength = 1024;
inline constexpr std::int64_t kFirstLongSegmentPlace = 4096;

Arithmetic arithmetic_of(const AttentionInputs& inputs);

void attention(const AttentionInputs& inputs, const HeadsView& out);

void attention_backward(const AttentionInputs& inputs, const ConstHeadsView& out,
                        const AttentionGradients& gradients);

// For the keys, or for the values.
void write_cache(const ConstHeadsView& source, const HeadsView& cache, const ConstVectorView& slots,
                 double scale);

}  // namespace repro::reference
