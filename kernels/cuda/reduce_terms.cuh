// One thread's terms for one step of a reduction, from any strides.
#pragma once

#include "kernels/cuda/reduce_plan.hpp"

namespace repro::cuda {

// The elements of one operand. Pack p holds those from first + p * lanes * kPackTerms on.
template <DType kType>
class Packs {
 public:
  using Element = detail::BitsOf<kType>;
  using Bits = detail::Unsigned<8 * sizeof(Element)>;
  static constexpr int kPackTerms = kPackBytes / sizeof(Element);

  // Those that are `count` or more past `first` are +0.
  __device__ __forceinline__ void load(const Element* first, std::int64_t stride, int lanes, int count) {
    const int spacing = lanes * kPackTerms;
    if (stride == 1 && (reinterpret_cast<std::uintptr_t>(first) % kPackBytes | count % kPackTerms) == 0) {
#pragma unroll
      for (int pack = 0; pack < kPacksPerStep; ++pack) {
        packs_[pack] = pack * spacing < count ? reinterpret_cast<const uint4*>(first)[pack * lanes] : uint4{};
      }
      return;
    }
#pragma unroll
    for (int pack = 0; pack < kPacksPerStep; ++pack) {
      Element elements[kPackTerms];
      const Element* next = first + pack * spacing * stride;
#pragma unroll
      for (int i = 0; i < kPackTerms; ++i, next += stride)
        elements[i] = i < count - pack * spacing ? *next : 0;
      memcpy(&packs_[pack], elements, kPackBytes);
    }
  }

  __device__ __forceinline__ void clear_signs() {
    constexpr std::uint32_t kOdd = sizeof(Element) == 2 ? 0x7FFF7FFF : 0x7FFFFFFF;
    constexpr std::uint32_t kEven = sizeof(Element) == 8 ? ~0U : kOdd;
#pragma unroll
    for (int pack = 0; pack < kPacksPerStep; ++pack) {
      const uint4 words = packs_[pack];
      packs_[pack] = {words.x & kEven, words.y & kOdd, words.z & kEven, words.w & kOdd};
    }
  }

  [[nodiscard]] __device__ __forceinline__ Bits bits(int pack, int i) const {
    const std::uint32_t words[] = {packs_[pack].x, packs_[pack].y, packs_[pack].z, packs_[pack].w};
    if constexpr (sizeof(Element) == 2) {
      return i % 2 == 0 ? words[i / 2] & 0xFFFF : words[i / 2] >> 16;
    } else if constexpr (sizeof(Element) == 4) {
      return words[i];
    } else {
      return std::uint64_t{words[2 * i + 1]} << 32 | words[2 * i];
    }
  }

  [[nodiscard]] __device__ __forceinline__ arith::TreeType<kType> value(int pack, int i) const {
    if constexpr (kType == DType::f64) {
      return __longlong_as_double(static_cast<long long>(bits(pack, i)));
    } else if constexpr (kType == DType::f32) {
      return __uint_as_float(bits(pack, i));
    } else {
      return arith::widen(static_cast<std::uint16_t>(bits(pack, i)), kType);
    }
  }

 private:
  uint4 packs_[kPacksPerStep];
};

template <DType kType, bool kProducts>
struct StepTerms {
  using Element = typename Packs<kType>::Element;
  static constexpr int kPackTerms = Packs<kType>::kPackTerms;

  // A team's step starts at term `k` of the row. Terms from `end` on are +0.
  __device__ __forceinline__ StepTerms(const ReduceProblem& problem, std::int64_t row, std::int64_t k,
                                       std::int64_t end, int lane, int lanes) {
    k += lane * kPackTerms;
    const auto count = static_cast<int>(max(min(end - k, std::int64_t{1} << 20), std::int64_t{0}));
    const auto* first_x = static_cast<const Element*>(problem.x.data) + problem.x.index(row, k);
    if constexpr (kProducts) {
      const auto* first_y = static_cast<const Element*>(problem.y.data) + k * problem.y.col_stride;
      if (problem.out.takes_root) {
        x.load(first_x, problem.x.col_stride, lanes, count);
        y = x;
      } else {
        y.load(first_y, problem.y.col_stride, lanes, count);
        x.load(first_x, problem.x.col_stride, lanes, count);
      }
    } else {
      x.load(first_x, problem.x.col_stride, lanes, count);
      if (problem.terms == Terms::magnitudes) x.clear_signs();
    }
  }

  // Calls visit(pack, i) for each term.
  template <class Visit>
  __device__ __forceinline__ static void for_each(const Visit& visit) {
#pragma unroll
    for (int pack = 0; pack < kPacksPerStep; ++pack) {
#pragma unroll
      for (int i = 0; i < kPackTerms; ++i) visit(pack, i);
    }
  }

  Packs<kType> x;
  Packs<kType> y;
};

}  // namespace repro::cuda
