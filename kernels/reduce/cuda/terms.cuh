// A thread's terms for one step of a reduction.
#pragma once

#include "kernels/reduce/cuda/plan.hpp"

namespace repro::cuda {

// The elements of one operand. Pack p holds those from first + p * lanes * kPackTerms on.
template <DType kType>
class Packs {
 public:
  using Element = detail::BitsOf<kType>;
  using Bits = detail::Unsigned<8 * sizeof(Element)>;
  static constexpr int kPackTerms = kPackBytes / sizeof(Element);

  // `first` is aligned to a pack, and the stride is 1.
  __device__ __forceinline__ void load_dense(const Element* first, int lanes) {
#pragma unroll
    for (int pack = 0; pack < kPacksPerStep; ++pack)
      packs_[pack] = reinterpret_cast<const uint4*>(first)[pack * lanes];
  }

  // With 32 bits of stride, an address takes one instruction.
  __device__ __forceinline__ void load_strided(const Element* first, int stride, int lanes) {
    gather([&](int pack, int i) {
      const auto* start =
          reinterpret_cast<const char*>(first + std::int64_t{stride} * (pack * lanes * kPackTerms));
      return *reinterpret_cast<const Element*>(start +
                                               std::int64_t{stride} * static_cast<int>(i * sizeof(Element)));
    });
  }

  // Elements that are `count` or more past `first` are +0.
  __device__ __forceinline__ void load_any(const Element* first, std::int64_t stride, int lanes, int count) {
    gather([&](int pack, int i) {
      const Element element = i < count - pack * lanes * kPackTerms ? *first : 0;
      first += i + 1 < kPackTerms ? stride : ((lanes - 1) * kPackTerms + 1) * stride;
      return element;
    });
  }

  __device__ __forceinline__ void clear_signs_if(bool condition) {
    const std::uint32_t odd = !condition ? ~0U : sizeof(Element) == 2 ? 0x7FFF7FFF : 0x7FFFFFFF;
    const std::uint32_t even = sizeof(Element) == 8 ? ~0U : odd;
#pragma unroll
    for (int pack = 0; pack < kPacksPerStep; ++pack) {
      const uint4 words = packs_[pack];
      packs_[pack] = {words.x & even, words.y & odd, words.z & even, words.w & odd};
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
  template <class Load>
  __device__ __forceinline__ void gather(const Load& load) {
#pragma unroll
    for (int pack = 0; pack < kPacksPerStep; ++pack) {
      Element elements[kPackTerms];
#pragma unroll
      for (int i = 0; i < kPackTerms; ++i) elements[i] = load(pack, i);
      memcpy(&packs_[pack], elements, kPackBytes);
    }
  }

  uint4 packs_[kPacksPerStep];
};

template <DType kType, bool kProducts>
struct StepTerms {
  static constexpr int kPackTerms = Packs<kType>::kPackTerms;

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
