// Rotary position embedding. A block takes some heads of one token, and finds that token's cosines and sines
// once. A thread takes two pieces of a head: 16 bytes each if the layout allows, and otherwise one element.
#include <algorithm>

#include "kernels/cuda/divisor.hpp"
#include "kernels/cuda/elements.cuh"
#include "kernels/elementwise/cuda/launch.hpp"
#include "kernels/elementwise/math/settle.hpp"
#include "kernels/ptx/grid.cuh"

namespace repro::cuda {
namespace {

constexpr int kMostThreads = 256;

struct RopeParams {
  RopeProblem problem;
  Divisor threads_for_head;
};

template <bool kCosine>
__device__ __forceinline__ float wave(float angle) {
  using elementwise::Formula;
  constexpr auto kBoundaries =
      elementwise::Boundaries<double>::of(DType::f32, elementwise::kF64EstimateMargin);
  const double estimate =
      elementwise::WideEstimates::of<kCosine ? Formula::cos : Formula::sin>(angle, 0, kBoundaries.example);
  if (kBoundaries.template are_near<elementwise::ScalarLanes<double>>(estimate))
    return elementwise::settle_wave(angle, kCosine, DType::f32);
  return static_cast<float>(estimate);
}

template <DType kType>
__device__ __forceinline__ float as_step(const RopeProblem& problem, float value) {
  if (kType == DType::f32 || problem.step_type == DType::f32) return value;
  return arith::widen(arith::narrow(value, kType), kType);
}

__device__ __forceinline__ float factor_of(const RopeProblem& problem, std::int64_t position, int pair,
                                           bool is_cosine) {
  if (problem.has_tables) {
    const StridedMatrix<const void>& table = is_cosine ? problem.cos : problem.sin;
    if (position < 0 || position >= problem.table_rows) return NAN;
    return arith::load_element(table.data, table.dtype, table.index(position, pair));
  }
  const ConstVectorView& given = problem.frequencies;
  const float angle =
      static_cast<float>(position) * arith::load_element(given.data, given.dtype, pair * given.stride);
  return is_cosine ? wave<true>(angle) : wave<false>(angle);
}

template <DType kType, int kCount>
struct Piece {
  using Element = detail::BitsOf<kType>;
  using Floats = Elements<float, kCount>;
  using Stored = std::conditional_t<kType == DType::f32, Floats, Halves<kCount>>;

  __device__ __forceinline__ static Floats widened(const Stored& stored) {
    if constexpr (kType == DType::f32) {
      return stored;
    } else {
      return widen_halves<kType, kCount>(stored);
    }
  }

  __device__ __forceinline__ static Stored narrowed(const Floats& values) {
    if constexpr (kType == DType::f32) {
      return values;
    } else if constexpr (kCount == 1) {
      return {arith::narrow(values.at[0], kType)};
    } else {
      return Stored::from([&](int i) {
        return kType == DType::bf16 ? ptx::pack_bf16(values.at[2 * i], values.at[2 * i + 1])
                                    : ptx::pack_f16(values.at[2 * i], values.at[2 * i + 1]);
      });
    }
  }

  __device__ __forceinline__ static Floats product(const RopeProblem& problem, const Floats& left,
                                                   const Floats& right) {
    const Floats exact = Floats::from([&](int i) { return left.at[i] * right.at[i]; });
    return problem.step_type == DType::f32 ? exact : widened(narrowed(exact));
  }

  // The two pieces hold kCount pairs.
  __device__ __forceinline__ static void turn(const RopeProblem& problem, const Floats& cos,
                                              const Floats& sin, Stored& low, Stored& high) {
    const bool in_halves = problem.pairing == Pairing::halves;
    const Floats both[] = {widened(low), widened(high)};
    const auto element = [&](int i) { return both[i / kCount].at[i % kCount]; };
    const Floats first = in_halves ? both[0] : Floats::from([&](int i) { return element(2 * i); });
    const Floats second = in_halves ? both[1] : Floats::from([&](int i) { return element(2 * i + 1); });
    const Floats minus_sin = Floats::from([&](int i) { return -sin.at[i]; });
    const Floats turned[] = {product(problem, first, cos) + product(problem, second, minus_sin),
                             product(problem, second, cos) + product(problem, first, sin)};
    const auto neighbour = [&](int i) { return turned[i % 2].at[i / 2]; };
    low = narrowed(in_halves ? turned[0] : Floats::from(neighbour));
    high = narrowed(in_halves ? turned[1] : Floats::from([&](int i) { return neighbour(kCount + i); }));
  }
};

template <DType kType, int kCount>
__global__ void __launch_bounds__(kMostThreads, 4) rope(const __grid_constant__ RopeParams params) {
  using Pieces = Piece<kType, kCount>;
  using Stored = typename Pieces::Stored;
  using Element = typename Pieces::Element;
  __shared__ Elements<float, kCount> factors[2][RopeProblem::kMaxPairs / kCount];  // cosines, then sines
  const RopeProblem& problem = params.problem;
  const auto pairs = static_cast<int>(problem.pairs);

  const std::uint32_t thread = blockIdx.y * blockDim.x + threadIdx.x;
  const std::uint32_t head = params.threads_for_head.quotient(thread);
  const auto in_head = static_cast<int>(thread - head * params.threads_for_head.value());
  const bool turns = in_head * kCount < pairs;
  const bool in_halves = turns && problem.pairing == Pairing::halves;
  const int low_col = in_halves ? in_head * kCount : 2 * in_head * kCount;
  const int high_col = low_col + (in_halves ? pairs : kCount);
  const bool has_low = head < problem.heads;
  const bool has_high = has_low && high_col < problem.width;

  const std::uint32_t sequence =
      problem.batch == 1 ? 0 : blockIdx.x / static_cast<std::uint32_t>(problem.tokens);
  const std::int64_t token = blockIdx.x - sequence * problem.tokens;
  const Element* from = static_cast<const Element*>(problem.x.data) + problem.x.start(sequence, token, head);
  Element* to = static_cast<Element*>(problem.out.data) + problem.out.start(sequence, token, head);
  ptx::follow_earlier_grid(false);

  Stored low{};
  Stored high{};
  if (has_low) low = *reinterpret_cast<const Stored*>(from + low_col * problem.x.element_stride);
  if (has_high) high = *reinterpret_cast<const Stored*>(from + high_col * problem.x.element_stride);
  const std::int64_t position = problem.position_of(sequence, token);
#pragma unroll 1
  for (auto i = static_cast<int>(threadIdx.x); i < 2 * pairs; i += static_cast<int>(blockDim.x)) {
    const bool is_cosine = i < pairs;
    const int pair = is_cosine ? i : i - pairs;
    factors[is_cosine ? 0 : 1][pair / kCount].at[pair % kCount] =
        as_step<kType>(problem, factor_of(problem, position, pair, is_cosine) * problem.scale);
  }
  __syncthreads();
  if (turns) Pieces::turn(problem, factors[0][in_head], factors[1][in_head], low, high);
  if (has_low) *reinterpret_cast<Stored*>(to + low_col * problem.out.element_stride) = low;
  if (has_high) *reinterpret_cast<Stored*>(to + high_col * problem.out.element_stride) = high;
}

template <DType kType>
const void* rope_kernel(bool in_pieces) {
  return reinterpret_cast<const void*>(in_pieces ? rope<kType, kPieceBytes / size_of(kType)>
                                                 : rope<kType, 1>);
}

const void* rope_kernel(DType dtype, bool in_pieces) {
  return dtype == DType::bf16  ? rope_kernel<DType::bf16>(in_pieces)
         : dtype == DType::f16 ? rope_kernel<DType::f16>(in_pieces)
                               : rope_kernel<DType::f32>(in_pieces);
}

template <class Void>
bool has_aligned_heads(const RopeProblem::Heads<Void>& heads, int piece) {
  return heads.element_stride == 1 && has_aligned_starts(heads.data, {}) &&
         (heads.batch_stride | heads.token_stride | heads.head_stride) % piece == 0;
}

}  // namespace

cudaError_t prepare_rope() {
  cudaError_t status = cudaSuccess;
  for (const DType dtype : {DType::bf16, DType::f16, DType::f32}) {
    if (status == cudaSuccess) status = load_kernels({rope_kernel(dtype, false), rope_kernel(dtype, true)});
  }
  return status;
}

cudaError_t launch_rope(const RopeProblem& problem, const Queue& queue) {
  const int piece = kPieceBytes / size_of(problem.dtype);
  const bool in_pieces = (problem.pairs | problem.width) % piece == 0 &&
                         has_aligned_heads(problem.x, piece) && has_aligned_heads(problem.out, piece);
  const bool in_place = problem.x.data == problem.out.data;
  const auto columns = static_cast<int>(in_place ? 2 * problem.pairs : problem.width);
  if (columns == 0) return cudaSuccess;
  const int for_head = arith::ceil_div(columns, in_pieces ? 2 * piece : 2);
  const int for_token = for_head * static_cast<int>(problem.heads);
  const int layers = arith::ceil_div(for_token, kMostThreads);
  const int threads = arith::round_up(arith::ceil_div(for_token, layers), 32);
  const RopeParams params{problem, Divisor(for_head)};
  return launch_kernel(
      rope_kernel(problem.dtype, in_pieces), &params,
      {.blocks = static_cast<int>(problem.batch * problem.tokens), .threads = threads, .layers = layers},
      queue);
}

}  // namespace repro::cuda
