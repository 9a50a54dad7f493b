// Copies an operand of any strides and alignment to contiguous, aligned rows.
#include <cstdlib>

#include "kernels/cuda/elements.cuh"
#include "kernels/gemm/cuda/common/launch.hpp"
#include "kernels/ptx/grid.cuh"

namespace repro::cuda {
namespace {

constexpr int kPackThreads = 256;
// A thread writes one sector.
constexpr int kSectorBytes = 32;
using Sector = Elements<std::uint32_t, kSectorBytes / 4>;

struct PackParams {
  Operand source;
  Operand target;
  std::int64_t matrices;
  std::int64_t rows;
  std::int64_t k;
  std::int64_t sectors;  // in a row
};

// The 32 bytes from an address of any alignment, out of the three aligned pieces around them.
__device__ __forceinline__ Sector load_shifted(const void* from) {
  const auto offset = static_cast<int>(reinterpret_cast<std::uintptr_t>(from) % kPieceBytes);
  auto words = *static_cast<const Elements<std::uint32_t, 12>*>(moved_by(from, -offset));
#pragma unroll
  for (int shift = 2; shift > 0; --shift) {
#pragma unroll
    for (int i = 0; i + shift < 12; ++i)
      words.at[i] = (offset & 4 * shift) != 0 ? words.at[i + shift] : words.at[i];
  }
  return Sector::from([&](int i) { return __funnelshift_r(words.at[i], words.at[i + 1], 8 * offset); });
}

template <class Element>
__global__ void __launch_bounds__(kPackThreads) pack_operand(const __grid_constant__ PackParams params) {
  constexpr int kCount = kSectorBytes / sizeof(Element);
  const Operand& source = params.source;
  const bool lanes_go_down = llabs(source.row_stride) < llabs(source.k_stride);
  const std::int64_t along = lanes_go_down ? params.rows : params.sectors;
  const std::int64_t in_matrix = params.rows * params.sectors;
  ptx::follow_earlier_grid(false);
  for (std::int64_t item = std::int64_t{blockIdx.x} * kPackThreads + threadIdx.x;
       item < params.matrices * in_matrix; item += std::int64_t{gridDim.x} * kPackThreads) {
    const std::int64_t matrix = item / in_matrix;
    const std::int64_t line = item % in_matrix / along;
    const std::int64_t row = lanes_go_down ? item % along : line;
    const std::int64_t k = (lanes_go_down ? line : item % along) * kCount;
    const Element* from =
        static_cast<const Element*>(source.at(matrix).data) + row * source.row_stride + k * source.k_stride;
    auto* to = static_cast<Element*>(const_cast<void*>(params.target.at(matrix).data)) +
               row * params.target.row_stride + k;
    // Those pieces must lie within the row.
    if (source.k_stride == 1 && k > 0 && k + kCount + kCount / 2 <= params.k) {
      *reinterpret_cast<Sector*>(to) = load_shifted(from);
    } else {
      using Line = Elements<Element, kCount>;
      *reinterpret_cast<Line*>(to) =
          Line::from([&](int i) { return k + i < params.k ? from[i * source.k_stride] : Element{0}; });
    }
  }
}

const void* pack_kernel(int element_bytes) {
  return reinterpret_cast<const void*>(element_bytes == 1   ? pack_operand<std::uint8_t>
                                       : element_bytes == 2 ? pack_operand<std::uint16_t>
                                                            : pack_operand<std::uint32_t>);
}

}  // namespace

cudaError_t prepare_pack() { return load_kernels({pack_kernel(1), pack_kernel(2), pack_kernel(4)}); }

cudaError_t launch_pack(const Operand& source, const Operand& target, std::int64_t matrices,
                        std::int64_t rows, std::int64_t k, const Queue& queue) {
  const int bytes = size_of(source.dtype);
  const PackParams params{source, target, matrices,
                          rows,   k,      arith::ceil_div<std::int64_t>(k * bytes, kSectorBytes)};
  return launch_kernel(pack_kernel(bytes), &params,
                       striding_over(matrices * rows * params.sectors, kPackThreads), queue);
}

}  // namespace repro::cuda
