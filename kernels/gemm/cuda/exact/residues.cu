// An exact GEMM's way to the int8 tensor cores.
#include <algorithm>

#include "kernels/gemm/cuda/exact/lines.cuh"

namespace repro::cuda {
namespace {

constexpr int kMostLineThreads = 128;

// An upper bound on the sum of the threads' values, for each of them.
__device__ __forceinline__ double add_up_in_block(double value) {
  __shared__ double of_warps[kMostLineThreads / 32];
  for (int distance = 16; distance > 0; distance /= 2)
    value = arith::add_up(value, __shfl_xor_sync(~0U, value, distance));
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  double total = 0;
  for (unsigned warp = 0; warp < blockDim.x / 32; ++warp) total = arith::add_up(total, of_warps[warp]);
  return total;
}

struct ResidueParams {
  Operand source;
  std::int64_t k;
  ResiduePlanes planes;
  ResidueOperand target;
  arith::ResidueBasis basis;
};

__device__ __forceinline__ double norm_of(const InputRow& row) {
  double square = 0;
  row.with_element([&]<class Element>(Element /*type*/) {
    constexpr int kRuns = sizeof(Element) == 8 ? 2 : sizeof(Element) == 1 ? 1 : 4;
    const auto step = static_cast<int>(kRunLength * blockDim.x);
    for (std::int64_t k = kRunLength * threadIdx.x; k < row.length; k += kRuns * step) {
      Run<Element> runs[kRuns];
#pragma unroll
      for (int run = 0; run < kRuns; ++run) runs[run] = row.fetch<Element>(k + run * step);
#pragma unroll
      for (int i = 0; i < kRuns * kRunLength; ++i) {
        const double value = row.widen(runs[i / kRunLength][i % kRunLength]);
        square = arith::fma_up(value, value, square);
      }
    }
  });
  return arith::root_up(add_up_in_block(square));
}

// Of four integers, as i8.
template <int kWords>
__device__ __forceinline__ std::uint32_t pack_residues(const arith::RowInteger<kWords>* integers,
                                                       const arith::Modulus& modulus) {
  const auto pair = [&](int i) {
    return __byte_perm(integers[i].shifted_residue(modulus), integers[i + 1].shifted_residue(modulus), 0x40);
  };
  return __byte_perm(pair(0), pair(2), 0x5410) ^ 0x80808080;
}

template <int kWords>
__global__ void __launch_bounds__(kMostLineThreads, 8)
    make_residues(const __grid_constant__ ResidueParams params) {
  const ResidueOperand& target = params.target;
  const std::int64_t lines = target.matrices * target.rows;
  const int depth = params.planes.depth;
  ptx::follow_earlier_grid(false);
  for (std::int64_t line = blockIdx.x; line < lines; line += gridDim.x) {
    const InputRow row(params.source, line / target.rows, line % target.rows, params.k);
    const double norm = norm_of(row);
    const double scale = arith::scale_for(norm, params.basis.norm_limit);
    double dropped_square = 0;
    for (std::int64_t chunk = 0; chunk < params.planes.chunks; ++chunk) {
      for (auto k = static_cast<int>(kRunLength * threadIdx.x); k < depth;
           k += static_cast<int>(kRunLength * blockDim.x)) {
        double values[kRunLength];
        row.load(values, chunk * depth + k);
        arith::RowInteger<kWords> integers[kRunLength];
#pragma unroll
        for (int i = 0; i < kRunLength; ++i) integers[i] = {values[i], scale, dropped_square};
        std::int8_t* run = target.residues + (chunk * lines + line) * depth + k;
#pragma unroll 2
        for (int index = 0; index < params.basis.count;
             ++index, run += params.planes.chunks * lines * depth) {
          const arith::Modulus modulus = params.basis.moduli[index];
          *reinterpret_cast<uint2*>(run) = {pack_residues(integers, modulus),
                                            pack_residues(integers + 4, modulus)};
        }
      }
    }
    const double dropped_norm = arith::root_up(add_up_in_block(dropped_square));
    if (threadIdx.x == 0) target.scales[line] = {1 / scale, norm * scale, dropped_norm};
  }
}

const void* residues_kernel(int words) {
  return reinterpret_cast<const void*>(words == 1   ? make_residues<1>
                                       : words == 2 ? make_residues<2>
                                                    : make_residues<3>);
}

}  // namespace

cudaError_t prepare_residues() {
  return load_kernels({residues_kernel(1), residues_kernel(2), residues_kernel(3)});
}

cudaError_t launch_residues(const Operand& source, std::int64_t k, const arith::ResidueBasis& basis,
                            const ResiduePlanes& planes, const ResidueOperand& target, const Queue& queue) {
  const ResidueParams params{source, k, planes, target, basis};
  // A block takes a line.
  const LaunchShape shape{static_cast<int>(std::min<std::int64_t>(target.matrices * target.rows, 1 << 20)),
                          std::min(arith::round_up(planes.depth / kRunLength, 32), kMostLineThreads)};
  return launch_kernel(residues_kernel(arith::integer_words(basis.count)), &params, shape, queue);
}

}  // namespace repro::cuda
