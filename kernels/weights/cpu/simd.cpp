#include "kernels/weights/cpu/simd_blocks.hpp"

namespace repro::cpu {
namespace {

FormatKernels kernels_of_format(WeightFormat format) {
  return with_block_format(format, [](auto constant) {
    using Blocks = SimdBlocks<ByteIsa, constant.value>;
    return FormatKernels{Blocks::quantise, Blocks::add_parts};
  });
}

constexpr BlockKernels kBlockKernels{kernels_of_format};

}  // namespace

#ifdef REPRO_BYTE_DOTS
const BlockKernels& kernels_with_byte_dots() { return kBlockKernels; }
#else
template <>
const BlockKernels& compiled_kernels<BlockKernels, ThisIsa::kTarget>() {
  return kBlockKernels;
}
#endif

}  // namespace repro::cpu
