// The sum of the ranks' partials. A thread takes 16 bytes of each where the layout allows, else one element.
#include <algorithm>

#include "kernels/arith/enclosure.hpp"
#include "kernels/cuda/combine_partials.hpp"
#include "kernels/cuda/ptx/grid.cuh"

namespace repro::cuda {
namespace {

constexpr int kPartialThreads = 256;
constexpr int kPartialBlocksPerSm = 4;
constexpr int kPackBytes = 16;
constexpr int kInFlight = 4;  // partials that a thread loads before it adds any

struct PartialsParams {
  CombineProblem problem;
  std::int64_t packs;  // from the problem's first element on, if the partials' addresses allow
  bool is_plain;
};

template <class Element, int kCount>
struct alignas(sizeof(Element) * kCount < kPackBytes ? sizeof(Element) * kCount : kPackBytes) Pack {
  Element at[kCount];
};

template <class Element, int kCount>
__device__ __forceinline__ Pack<Element, kCount> operator+(Pack<Element, kCount> left,
                                                           const Pack<Element, kCount>& right) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) left.at[i] += right.at[i];
  return left;
}

// kCount neighbouring elements of a row.
template <DType kType, int kCount>
class Run {
  // Integers wrap, though no product's partials make them.
  using Real = std::conditional_t<kType == DType::i32, std::uint32_t,
                                  std::conditional_t<kType == DType::f64, double, float>>;
  using Stored = Pack<std::conditional_t<size_of(kType) == 2, std::uint16_t, Real>, kCount>;
  using Sums = Pack<Real, kCount>;

 public:
  __device__ __forceinline__ Run(const PartialsParams& params, std::int64_t element)
      : params_(params),
        problem_(params.problem),
        out_(problem_.product.out),
        row_(out_.rows == 1 ? 0 : element / out_.cols),
        col_(element - row_ * out_.cols),
        index_(problem_.index_in_partials(row_, col_)) {}

  __device__ __forceinline__ void add_in_tree() const {
    Sums sums = subtree(0);
    const int subtrees = arith::ceil_div(problem_.partials.count, kInFlight);
    if (subtrees == 2) sums = sums + subtree(kInFlight);
    if (subtrees > 2) sums = finish_tree(sums, subtrees);
    sums = sums + Sums{};  // A zero sum is +0, and an addition gives an f32 NaN the contract's bits.
    if constexpr (kCount == 1 && kType == DType::i32) {
      problem_.product.finish(row_, col_, static_cast<std::int32_t>(sums.at[0]));
    } else if constexpr (kCount == 1) {
      problem_.product.finish(row_, col_, sums.at[0]);
    } else if constexpr (kType == DType::i32) {
      if (out_.c.dtype == DType::i32) return store_pack(sums);
      finish(map<float>([&](int i) { return static_cast<float>(static_cast<std::int32_t>(sums.at[i])); }));
    } else {
      finish(sums);
    }
  }

  __device__ __forceinline__ void add_exactly() const {
    std::conditional_t<kType == DType::f64, arith::Enclosure, arith::Interval> bounds[kCount] = {};
#pragma unroll 2
    for (int partial = 0; partial < problem_.partials.count; ++partial) {
      const Sums terms = widen(load(partial));
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if constexpr (kType == DType::f64) {
          bounds[i].add(terms.at[i]);
        } else {
          bounds[i] = bounds[i] + arith::Interval{terms.at[i], terms.at[i]};
        }
      }
    }
    const auto rounded = [&](DType output) {
      return [&, output](int i) {
        std::uint64_t bits = 0;
        return bounds[i].round(output, bits) ? bits : recompute(problem_, index_ + i);
      };
    };
    if (kType == DType::f64) return store_pack(map<std::uint64_t>(rounded(DType::f64)));
    if (out_.c.dtype == DType::f32) return store_pack(map<std::uint32_t>(rounded(DType::f32)));
    store_pack(map<std::uint16_t>(rounded(out_.c.dtype == DType::f16 ? DType::f16 : DType::bf16)));
  }

 private:
  template <class Element, class Function>
  __device__ __forceinline__ static Pack<Element, kCount> map(const Function& function) {
    Pack<Element, kCount> pack;
#pragma unroll
    for (int i = 0; i < kCount; ++i) pack.at[i] = static_cast<Element>(function(i));
    return pack;
  }

  __device__ __noinline__ static std::uint64_t recompute(const CombineProblem& problem, std::int64_t index) {
    return problem.exact_sum<kType>(index);
  }

  // A partial that is missing is +0.
  [[nodiscard]] __device__ __forceinline__ Stored load(int partial) const {
    if (partial >= problem_.partials.count) return {};
    return *static_cast<const Stored*>(moved_by(problem_.partials.at(partial), index_ * size_of(kType)));
  }

  __device__ __forceinline__ static Sums widen(const Stored& stored) {
    if constexpr (size_of(kType) == 2) {
      return map<Real>([&](int i) { return arith::widen(stored.at[i], kType); });
    } else {
      return stored;
    }
  }

  [[nodiscard]] __device__ __forceinline__ Sums subtree(int first) const {
    const Stored terms[kInFlight] = {load(first), load(first + 1), load(first + 2), load(first + 3)};
    return (widen(terms[0]) + widen(terms[1])) + (widen(terms[2]) + widen(terms[3]));
  }

  [[nodiscard]] __device__ __forceinline__ Sums finish_tree(Sums sums, int subtrees) const {
    constexpr int kLevels = 14;
    static_assert(kInFlight << kLevels == kMaxPartials);
    Sums waiting[kLevels];
    waiting[0] = sums;
#pragma unroll 1
    for (int index = 1; index < subtrees; ++index) {
      sums = subtree(index * kInFlight);
      const arith::TreeStep step = arith::tree_step(index, subtrees);
      for (auto left = static_cast<int>(step.add_levels); left != 0; left &= left - 1) {
        sums = waiting[__ffs(left) - 1] + sums;
      }
      if (step.park_level != 0) waiting[__ffs(static_cast<int>(step.park_level)) - 1] = sums;
    }
    return sums;
  }

  // GemmProblem::finish, with one store for the run.
  template <class Value>
  __device__ __forceinline__ void finish(Pack<Value, kCount> values) const {
    if (!params_.is_plain) {
      const arith::Epilogue<Value>& epilogue = out_.epilogue_in<Value>();
      const Pack<Value, kCount> zeros{};
      const auto old = epilogue.reads_c() ? load_run<Value>(out_.c) : zeros;
      const auto bias = epilogue.has_bias ? load_run<Value>(out_.bias) : zeros;
      const GemmProblem& product = problem_.product;
      if (product.scales_after_tree()) {
        const float scale_a = product.a.scales.at(row_);
        values = map<Value>([&](int i) {
          return arith::scale_sum(static_cast<float>(values.at[i]), scale_a, product.b.scales.at(col_ + i));
        });
      }
      values = map<Value>([&](int i) { return epilogue(values.at[i], old.at[i], bias.at[i]); });
    }
    if constexpr (kType == DType::f64) {
      store_pack(map<double>([&](int i) { return arith::with_plain_nan(values.at[i]); }));
    } else if (out_.c.dtype == DType::f32) {
      store_pack(values);
    } else if (out_.c.dtype == DType::f16) {
      store_pack(map<std::uint16_t>([&](int i) { return arith::narrow(values.at[i], DType::f16); }));
    } else {
      store_pack(map<std::uint16_t>([&](int i) { return arith::narrow(values.at[i], DType::bf16); }));
    }
  }

  // With the type known before the loop, all the loads are issued before any is used.
  template <class Value, class Void>
  [[nodiscard]] __device__ __forceinline__ Pack<Value, kCount> load_run(
      const StridedMatrix<Void>& matrix) const {
    const std::int64_t first = matrix.index(row_, col_);
    const auto as = [&](DType dtype) {
      return map<Value>([&](int i) {
        const std::int64_t index = first + i * matrix.col_stride;
        return kType == DType::f64 ? static_cast<const Value*>(matrix.data)[index]
                                   : arith::load_element(matrix.data, dtype, index);
      });
    };
    if (kType == DType::f64 || matrix.dtype == DType::f32) return as(DType::f32);
    if (matrix.dtype == DType::bf16) return as(DType::bf16);
    return matrix.dtype == DType::f16 ? as(DType::f16) : as(matrix.dtype);
  }

  template <class Element>
  __device__ __forceinline__ void store_pack(const Pack<Element, kCount>& pack) const {
    Element* first = static_cast<Element*>(out_.c.data) + out_.c.index(row_, col_);
    *reinterpret_cast<Pack<Element, kCount>*>(first) = pack;
  }

  const PartialsParams& params_;
  const CombineProblem& problem_;
  const Output& out_;
  std::int64_t row_;
  std::int64_t col_;
  std::int64_t index_;
};

template <DType kType, Mode kMode, int kCount>
__device__ __forceinline__ void add_runs(const PartialsParams& params, std::int64_t begin, std::int64_t end) {
  const std::int64_t step = std::int64_t{gridDim.x} * kPartialThreads * kCount;
#pragma unroll 1
  for (std::int64_t element = begin + (std::int64_t{blockIdx.x} * kPartialThreads + threadIdx.x) * kCount;
       element < end; element += step) {
    if constexpr (kMode == Mode::ordered) {
      Run<kType, kCount>(params, element).add_in_tree();
    } else {
      Run<kType, kCount>(params, element).add_exactly();
    }
  }
}

template <DType kType, Mode kMode>
__global__ void __launch_bounds__(kPartialThreads, kPartialBlocksPerSm)
    combine_partials(const __grid_constant__ PartialsParams params) {
  constexpr int kCount = kPackBytes / size_of(kType);
  const CombineProblem& problem = params.problem;
  ptx::follow_earlier_grid(false);
  std::uintptr_t addresses = 0;
#pragma unroll 1
  for (int i = 0; problem.partials.batch.pointers != nullptr && i < problem.partials.count; ++i) {
    addresses |= reinterpret_cast<std::uintptr_t>(problem.partials.at(i));
  }
  const std::int64_t packs_end = problem.begin + (addresses % kPackBytes == 0 ? params.packs * kCount : 0);
  add_runs<kType, kMode, kCount>(params, problem.begin, packs_end);
  add_runs<kType, kMode, 1>(params, packs_end, problem.end);
}

template <DType kType>
const void* partials_kernel(Mode mode) {
  if constexpr (kType != DType::i32) {
    if (mode == Mode::exact) return reinterpret_cast<const void*>(combine_partials<kType, Mode::exact>);
  }
  return reinterpret_cast<const void*>(combine_partials<kType, Mode::ordered>);
}

const void* partials_kernel(DType dtype, Mode mode) {
  switch (dtype) {
    case DType::f16: return partials_kernel<DType::f16>(mode);
    case DType::bf16: return partials_kernel<DType::bf16>(mode);
    case DType::f32: return partials_kernel<DType::f32>(mode);
    case DType::f64: return partials_kernel<DType::f64>(mode);
    default: return partials_kernel<DType::i32>(mode);
  }
}

// Whether every pack lies within a row, and is aligned in c and in the partials that the host can see.
bool suits_packs(const CombineProblem& problem, int count) {
  const Output& out = problem.product.out;
  const Partials& partials = problem.partials;
  const auto address = [](const void* data) { return reinterpret_cast<std::intptr_t>(data); };
  const std::int64_t elements =
      problem.begin | (out.rows > 1 ? out.cols | out.c.row_stride | partials.first.row_stride : 0);
  const std::int64_t bytes =
      address(partials.first.data) | address(partials.own_data) | partials.batch.stride_bytes;
  return out.c.col_stride == 1 && partials.first.col_stride == 1 && elements % count == 0 &&
         bytes % kPackBytes == 0 &&
         address(out.c.data) % std::min(kPackBytes, count * size_of(out.c.dtype)) == 0;
}

}  // namespace

cudaError_t prepare_combine_partials() {
  for (const DType dtype : {DType::f16, DType::bf16, DType::f32, DType::f64, DType::i32}) {
    const cudaError_t status =
        load_kernels({partials_kernel(dtype, Mode::ordered), partials_kernel(dtype, Mode::exact)});
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t launch_combine_partials(const CombineProblem& problem, int sms, const Queue& queue) {
  const DType dtype = problem.partials.first.dtype;
  const int count = kPackBytes / size_of(dtype);
  const std::int64_t elements = problem.end - problem.begin;
  const PartialsParams params{problem, suits_packs(problem, count) ? elements / count : 0,
                              problem.is_plain()};
  LaunchShape shape = striding_over(params.packs > 0 ? params.packs : elements, kPartialThreads);
  shape.blocks = std::min(shape.blocks, sms * kPartialBlocksPerSm);
  return launch_kernel(partials_kernel(dtype, problem.mode), &params, shape, queue);
}

}  // namespace repro::cuda
