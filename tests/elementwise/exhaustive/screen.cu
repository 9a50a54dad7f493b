#include "kernels/arith/formats.hpp"
#include "tests/elementwise/exhaustive/screen.hpp"

namespace repro::tests {
namespace {

constexpr int kScreenThreads = 256;

__global__ void fill(std::uint32_t* inputs, std::uint32_t first) {
  const std::uint32_t place = blockIdx.x * kScreenThreads + threadIdx.x;
  inputs[place] = first + place;
}

__device__ double by_cuda(Unary function, double x) {
  switch (function) {
    case Unary::negate: return -x;
    case Unary::abs: return fabs(x);
    case Unary::reciprocal: return 1 / x;
    case Unary::sqrt: return sqrt(x);
    case Unary::rsqrt: return 1 / sqrt(x);
    case Unary::exp: return exp(x);
    case Unary::exp2: return exp2(x);
    case Unary::expm1: return expm1(x);
    case Unary::log: return log(x);
    case Unary::log2: return log2(x);
    case Unary::log1p: return log1p(x);
    case Unary::tanh: return tanh(x);
    case Unary::sin: return sin(x);
    case Unary::cos: return cos(x);
    case Unary::erf: break;
  }
  return erf(x);
}

__global__ void compare(Unary function, const void* results, DType dtype, std::uint32_t first_block,
                        Findings* findings) {
  // Thousands of times the error that CUDA documents.
  constexpr double kSlack = 0x1p-40;
  std::uint64_t checksum = 0;
#pragma unroll 1
  for (std::uint32_t i = threadIdx.x; i < kBlockInputs; i += kScreenThreads) {
    const std::uint32_t place = blockIdx.x * kBlockInputs + i;
    const std::uint32_t input = first_block * kBlockInputs + place;
    const std::uint32_t bits = dtype == DType::f32 ? static_cast<const std::uint32_t*>(results)[place]
                                                   : static_cast<const std::uint16_t*>(results)[place];
    checksum += checksum_term(input, bits);
    const double value = by_cuda(function, __uint_as_float(input));
    if (bits == arith::round_to_bits(value * (1 - kSlack), dtype) &&
        bits == arith::round_to_bits(value * (1 + kSlack), dtype))
      continue;
    const auto slot = atomicAdd(&findings->suspect_count, 1ULL);
    if (slot < Findings::kCapacity) findings->suspects[slot] = {input, bits};
  }
  atomicAdd(reinterpret_cast<unsigned long long*>(&findings->checksums[first_block + blockIdx.x]), checksum);
}

}  // namespace

void fill_inputs(void* inputs, int first_block, int blocks) {
  fill<<<blocks*(kBlockInputs / kScreenThreads), kScreenThreads>>>(
      static_cast<std::uint32_t*>(inputs), static_cast<std::uint32_t>(first_block) * kBlockInputs);
}

void screen(Unary function, const void* results, DType dtype, int first_block, int blocks,
            Findings* findings) {
  compare<<<blocks, kScreenThreads>>>(function, results, dtype, first_block, findings);
}

}  // namespace repro::tests
