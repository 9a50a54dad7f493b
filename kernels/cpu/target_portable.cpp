// For any CPU: the compiler maps these vectors to SSE2, NEON or plain instructions.
#include "kernels/cpu/simd_chains.hpp"

namespace repro::cpu {
namespace {

struct Portable {
  using Floats [[gnu::vector_size(16)]] = float;
  using Ints [[gnu::vector_size(16)]] = std::int32_t;
  using Words [[gnu::vector_size(16)]] = std::uint32_t;
  using Shorts [[gnu::vector_size(16)]] = std::int16_t;

  static bool any(Ints mask) { return (mask[0] | mask[1] | mask[2] | mask[3]) != 0; }
  static Words abs(Words value) { return value >> 31 == 0 ? value : -value; }
};

}  // namespace

constinit const Target kPortableTarget = SimdChains<Portable>::target("portable");

}  // namespace repro::cpu
