// What the kernels of an exact GEMM share: finding an output's rows, and reading them.
#pragma once

#include "kernels/gemm/cuda/exact/launch.hpp"
#include "kernels/gemm/exact_output.hpp"
#include "kernels/ptx/grid.cuh"

namespace repro::cuda {

// One of the `output_lines`. A whole warp finds it together.
struct OutputLine {
  __device__ __forceinline__ OutputLine(const GemmProblem& problem, std::int64_t line) : row(line) {
    const Groups& groups = problem.groups;
    if (!groups.exist()) {
      product = problem.products == 1 ? 0 : line / problem.out.rows;
      row -= product * problem.out.rows;
      return;
    }
    if (row < groups.first_begin(problem.out.rows)) return;
    for (std::int64_t first = 0; first < problem.products && product < 0; first += 32) {
      const std::int64_t group = first + threadIdx.x % 32;
      const unsigned later =
          __ballot_sync(~0U, group < problem.products && groups.end_of(group, 0, problem.out.rows) > row);
      if (later != 0) product = first + __ffs(static_cast<int>(later)) - 1;
    }
  }

  std::int64_t row;
  std::int64_t product = -1;  // if the row is in no group
};

// Stores the result if the bounds on its sum decide it, and else lists its number.
__device__ __forceinline__ void store_or_doubt(const ReduceOutput& result, const auto& sum,
                                               const Doubts& doubts, std::int64_t number) {
  std::uint64_t bits = 0;
  if (result.decide(result.scale_part(0, sum, true), bits)) {
    result.store(0, bits);
  } else {
    doubts.outputs[atomicAdd(doubts.count, 1)] = number;
  }
}

inline constexpr int kRunLength = 8;

// Neighbouring elements of a row, packed as in memory.
template <class Element>
struct alignas(sizeof(Element) == 1 ? 8 : 16) Run {
  using Word = std::conditional_t<sizeof(Element) < 4, std::uint32_t, Element>;
  static constexpr int kPerWord = sizeof(Element) < 4 ? 4 / sizeof(Element) : 1;

  __device__ __forceinline__ Element operator[](int i) const {
    if constexpr (kPerWord == 1) {
      return words[i];
    } else {
      return words[i / kPerWord] >> i % kPerWord * 32 / kPerWord;
    }
  }

  Word words[kRunLength / kPerWord];
};

struct InputRow {
  __device__ __forceinline__ InputRow(const Operand& operand, std::int64_t matrix, std::int64_t row,
                                      std::int64_t k)
      : data(moved_by(operand.batch.address(operand.data, matrix),
                      row * operand.row_stride * size_of(operand.dtype))),
        dtype(operand.dtype),
        stride(operand.k_stride),
        length(k) {}

  // With zeros past the end.
  template <class Element>
  [[nodiscard]] __device__ __forceinline__ Run<Element> fetch(std::int64_t first) const {
    using Elements = Run<Element>;
    const Element* start = static_cast<const Element*>(data) + first * stride;
    if (stride == 1 && first + kRunLength <= length &&
        reinterpret_cast<std::uintptr_t>(start) % alignof(Elements) == 0) {
      return *reinterpret_cast<const Elements*>(start);
    }
    Elements run{};
#pragma unroll
    for (int i = 0; i < kRunLength; ++i) {
      const typename Elements::Word element = first + i < length ? start[i * stride] : 0;
      if constexpr (Elements::kPerWord == 1) {
        run.words[i] = element;
      } else {
        run.words[i / Elements::kPerWord] |= element << i % Elements::kPerWord * 32 / Elements::kPerWord;
      }
    }
    return run;
  }

  template <class Element>
  [[nodiscard]] __device__ __forceinline__ double widen(Element element) const {
    if constexpr (sizeof(Element) == 1) {
      return arith::widen_byte(element, dtype);
    } else if constexpr (sizeof(Element) == 2) {
      return arith::widen(element, dtype);
    } else {
      return element;
    }
  }

  // Calls `work` with a value of the type that holds an element's bits.
  __device__ __forceinline__ void with_element(const auto& work) const {
    if (dtype == DType::f64) return work(0.0);
    if (dtype == DType::f32) return work(0.0F);
    if (size_of(dtype) == 2) return work(std::uint16_t{});
    work(std::uint8_t{});
  }

  // Real holds every element.
  template <class Real>
  __device__ __forceinline__ void load(Real (&values)[kRunLength], std::int64_t first) const {
    with_element([&]<class Element>(Element /*type*/) {
      const Run<Element> run = fetch<Element>(first);
#pragma unroll
      for (int i = 0; i < kRunLength; ++i) values[i] = static_cast<Real>(widen(run[i]));
    });
  }

  const void* data;
  DType dtype;
  std::int64_t stride;
  std::int64_t length;
};

}  // namespace repro::cuda
