// Copies an operand of any strides and alignment to contiguous, aligned rows.
#include <cstdlib>

#include "kernels/cuda/launch.hpp"
#include "kernels/cuda/ptx/grid.cuh"

namespace repro::cuda {
namespace {

constexpr int kPackThreads = 256;
// A thread writes one sector.
constexpr int kSectorBytes = 32;

struct PackParams {
  Operand source;
  Operand target;
  std::int64_t matrices;
  std::int64_t rows;
  std::int64_t k;
  std::int64_t sectors;  // in a row
};

template <class Element>
__global__ void __launch_bounds__(kPackThreads) pack_operand(const __grid_constant__ PackParams params) {
  constexpr int kCount = kSectorBytes / sizeof(Element);
  struct alignas(16) Sector {
    Element elements[kCount];
  };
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
    Sector sector;
#pragma unroll
    for (int i = 0; i < kCount; ++i) sector.elements[i] = k + i < params.k ? from[i * source.k_stride] : 0;
    auto* to = static_cast<Element*>(const_cast<void*>(params.target.at(matrix).data));
    *reinterpret_cast<Sector*>(to + row * params.target.row_stride + k) = sector;
  }
}

const void* pack_kernel(int element_bytes) {
  return reinterpret_cast<const void*>(element_bytes == 1 ? pack_operand<std::uint8_t>
                                                          : pack_operand<std::uint32_t>);
}

}  // namespace

cudaError_t prepare_pack() { return load_kernels({pack_kernel(1), pack_kernel(4)}); }

cudaError_t launch_pack(const Operand& source, const Operand& target, std::int64_t matrices,
                        std::int64_t rows, std::int64_t k, const Queue& queue) {
  const int bytes = size_of(source.dtype);
  const PackParams params{source, target, matrices,
                          rows,   k,      arith::ceil_div<std::int64_t>(k * bytes, kSectorBytes)};
  return launch_kernel(pack_kernel(bytes), &params,
                       striding_over(matrices * rows * params.sectors, kPackThreads), queue);
}

}  // namespace repro::cuda
