#pragma once

struct CUstream_st;  // NOLINT(readability-identifier-naming): cudaStream_t points to it.

namespace repro::tests {

// What a CPU takes for a stream that is being captured.
// NOLINTNEXTLINE(performance-no-int-to-ptr)
inline CUstream_st* const kCapturingStream = reinterpret_cast<CUstream_st*>(64);

}  // namespace repro::tests
