// What the kernels of an exact GEMM share: finding an output's rows, and reading them.
#pragma once

#include "kernels/cuda/exact_gemm.hpp"
#include "kernels/cuda/ptx/grid.cuh"
#include "kernels/exact_output.hpp"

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

struct InputRow {
  __device__ __forceinline__ InputRow(const Operand& operand, std::int64_t matrix, std::int64_t row,
                                      std::int64_t k)
      : data(moved_by(operand.batch.address(operand.data, matrix),
                      row * operand.row_stride * size_of(operand.dtype))),
        dtype(operand.dtype),
        stride(operand.k_stride),
        length(k) {}

  // Elements `step` apart, with zeros past the end. All loads are issued before any is used.
  template <int kCount>
  __device__ __forceinline__ void load(double (&values)[kCount], std::int64_t first, int step) const {
    const auto load_as = [&]<class Element>(Element /*type*/, const auto& widen) {
      const Element* start = static_cast<const Element*>(data) + first * stride;
      Element elements[kCount];
      if (stride == 1 && first + (kCount - 1) * step < length) {
#pragma unroll
        for (int i = 0; i < kCount; ++i) elements[i] = start[i * step];
      } else {
#pragma unroll
        for (int i = 0; i < kCount; ++i)
          elements[i] = first + i * step < length ? start[i * step * stride] : 0;
      }
#pragma unroll
      for (int i = 0; i < kCount; ++i) values[i] = widen(elements[i]);
    };
    if (dtype == DType::f64) return load_as(0.0, [](double value) { return value; });
    if (dtype == DType::f32) return load_as(0.0F, [](float value) { return value; });
    if (dtype == DType::bf16)
      return load_as(std::uint16_t{}, [](std::uint16_t bits) { return arith::widen(bits, DType::bf16); });
    if (dtype == DType::f16)
      return load_as(std::uint16_t{}, [](std::uint16_t bits) { return arith::widen(bits, DType::f16); });
    load_as(std::uint8_t{}, [&](std::uint8_t bits) { return arith::widen_byte(bits, dtype); });
  }

  const void* data;
  DType dtype;
  std::int64_t stride;
  std::int64_t length;
};

}  // namespace repro::cuda
