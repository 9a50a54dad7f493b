// How threads share a tensor's elements. Each takes a run: a few elements of one row, which is the innermost
// axis. If the output's rows are aligned, a run's elements are neighbours. If not, they lie a row's number of
// runs apart, so that neighbouring threads still touch neighbouring elements.
#pragma once

#include "kernels/cuda/divisor.hpp"
#include "kernels/cuda/elements.cuh"
#include "kernels/elementwise/problem.hpp"

namespace repro::cuda {

enum class RunAccess : std::uint8_t {
  whole,     // a full run moves at once
  repeated,  // its elements are one and the same
  single,    // they move one by one
  number,
};

struct RunLayout {
  static constexpr int kOperands = ElementwiseProblem::kOperands;

  struct Operand {
    const void* data;
    std::int64_t element_stride;  // within a run
    float number;
    DType dtype;
    RunAccess access;
  };
  // The first axis counts runs.
  struct Axis {
    Divisor size;
    std::int64_t strides[kOperands];
  };

  std::uint32_t runs;
  std::uint32_t row_length;
  std::uint32_t columns_between_runs;
  std::uint32_t columns_between_elements;
  int axis_count;
  Operand operands[kOperands];
  Axis axes[kMaxDimensions];
};

using RunPiece = Elements<std::uint32_t, kPieceBytes / 4>;

// A run fills 16 bytes of the output, so its length tells whether that is f32.
template <int kCount>
__device__ __forceinline__ RunPiece narrowed_run(const Elements<float, kCount>& values, DType dtype) {
  if constexpr (kCount == 4) {
    return RunPiece::from(
        [&](int i) { return isnan(values.at[i]) ? arith::kF32Nan : __float_as_uint(values.at[i]); });
  } else if (dtype == DType::bf16) {
    return RunPiece::from([&](int i) { return ptx::pack_bf16(values.at[2 * i], values.at[2 * i + 1]); });
  } else {
    return RunPiece::from([&](int i) { return ptx::pack_f16(values.at[2 * i], values.at[2 * i + 1]); });
  }
}

template <int kCount>
class Run {
 public:
  // f32 elements have a word each, and 16-bit ones fill the first half in pairs. They stay as they were
  // loaded, since taking them apart would make each load wait.
  using Words = Elements<std::uint32_t, kCount>;
  using Floats = Elements<float, kCount>;

  // A number past the last run gives one with no elements.
  __device__ __forceinline__ Run(const RunLayout& layout, std::uint32_t number) {
    std::uint32_t outer = layout.axes[0].size.quotient(number);
    const std::uint32_t in_row = number - outer * layout.axes[0].size.value();
    columns_left_ = number < layout.runs ? layout.row_length - in_row * layout.columns_between_runs : 0;
#pragma unroll
    for (int i = 0; i < RunLayout::kOperands; ++i) offsets_[i] = in_row * layout.axes[0].strides[i];
#pragma unroll 1
    for (int axis = 1; axis < layout.axis_count; ++axis) {
      const std::uint32_t further = layout.axes[axis].size.quotient(outer);
      const std::uint32_t index = outer - further * layout.axes[axis].size.value();
#pragma unroll
      for (int i = 0; i < RunLayout::kOperands; ++i) offsets_[i] += index * layout.axes[axis].strides[i];
      outer = further;
    }
  }

  [[nodiscard]] __device__ __forceinline__ bool has(const RunLayout& layout, int element) const {
    return element * layout.columns_between_elements < columns_left_;
  }

  [[nodiscard]] __device__ __forceinline__ std::int64_t index(const RunLayout& layout, int operand,
                                                              int element) const {
    return offsets_[operand] + element * layout.operands[operand].element_stride;
  }

  [[nodiscard]] __device__ __forceinline__ float load_one(const RunLayout& layout, int operand,
                                                          int element) const {
    const RunLayout::Operand& from = layout.operands[operand];
    if (from.access == RunAccess::number) return from.number;
    const std::int64_t place = index(layout, operand, element);
    return from.dtype == DType::f32
               ? static_cast<const float*>(from.data)[place]
               : arith::widen(static_cast<const std::uint16_t*>(from.data)[place], from.dtype);
  }

  [[nodiscard]] __device__ __forceinline__ Words load(const RunLayout& layout, int operand) const {
    const RunLayout::Operand& from = layout.operands[operand];
    const auto* words = static_cast<const std::uint32_t*>(from.data) + offsets_[operand];
    const auto* halves = static_cast<const std::uint16_t*>(from.data) + offsets_[operand];
    Words loaded{};
    if (from.access == RunAccess::whole && has(layout, kCount - 1)) {
      if (from.dtype == DType::f32) return *reinterpret_cast<const Words*>(words);
      const auto pairs = *reinterpret_cast<const Halves<kCount>*>(halves);
#pragma unroll
      for (int i = 0; i < kCount / 2; ++i) loaded.at[i] = pairs.at[i];
    } else if (from.access == RunAccess::number) {
      loaded.at[0] = __float_as_uint(from.number);
    } else if (from.access == RunAccess::repeated) {
      if (has(layout, 0)) loaded.at[0] = from.dtype == DType::f32 ? *words : *halves;
    } else if (from.dtype == DType::f32) {
      loaded = Words::from([&](int i) { return has(layout, i) ? words[i * from.element_stride] : 0; });
    } else {
      const auto half = [&](int i) -> std::uint32_t {
        return has(layout, i) ? halves[i * from.element_stride] : 0;
      };
#pragma unroll
      for (int i = 0; i < kCount / 2; ++i) loaded.at[i] = half(2 * i) | half(2 * i + 1) << 16;
    }
    return loaded;
  }

  [[nodiscard]] __device__ __forceinline__ static Floats widened(const RunLayout& layout, int operand,
                                                                 const Words& loaded) {
    const RunLayout::Operand& from = layout.operands[operand];
    const auto pairs = Halves<kCount>::from([&](int i) { return loaded.at[i]; });
    Floats values;
    if (from.dtype == DType::bf16) {
      values = widen_halves<DType::bf16, kCount>(pairs);
    } else if (from.dtype == DType::f16) {
      values = widen_halves<DType::f16, kCount>(pairs);
    } else {
      values = Floats::from([&](int i) { return __uint_as_float(loaded.at[i]); });
    }
    if (from.access == RunAccess::number || from.access == RunAccess::repeated)
      return Floats::from([&](int /*i*/) { return values.at[0]; });
    return values;
  }

  __device__ __forceinline__ void store(const RunLayout& layout, const Floats& values) const {
    using Stored = std::conditional_t<kCount == 4, std::uint32_t, std::uint16_t>;
    const RunLayout::Operand& to = layout.operands[ElementwiseProblem::kOut];
    const RunPiece piece = narrowed_run(values, to.dtype);
    Stored* first = static_cast<Stored*>(const_cast<void*>(to.data)) + offsets_[ElementwiseProblem::kOut];
    if (to.access == RunAccess::whole && has(layout, kCount - 1)) {
      *reinterpret_cast<RunPiece*>(first) = piece;
      return;
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (!has(layout, i)) break;
      first[i * to.element_stride] =
          static_cast<Stored>(kCount == 4 ? piece.at[i % 4] : piece.at[i / 2] >> i % 2 * 16);
    }
  }

 private:
  std::int64_t offsets_[RunLayout::kOperands];
  std::uint32_t columns_left_;  // in its row, from its first element on
};

// A full run of a dense call: one row, in which x and the output are aligned and have the same type.
template <DType kType>
class DenseRun {
 public:
  static constexpr int kCount = kPieceBytes / size_of(kType);
  using Floats = Elements<float, kCount>;

  __device__ __forceinline__ explicit DenseRun(std::uint32_t number) : number_(number) {}

  [[nodiscard]] __device__ __forceinline__ const RunPiece* in(const RunLayout& layout, int operand) const {
    return static_cast<const RunPiece*>(layout.operands[operand].data) + number_;
  }

  [[nodiscard]] __device__ __forceinline__ static bool has(const RunLayout& /*layout*/, int /*element*/) {
    return true;
  }

  [[nodiscard]] __device__ __forceinline__ float load_one(const RunLayout& layout, int operand,
                                                          int element) const {
    return arith::load_element(in(layout, operand), kType, element);
  }

  [[nodiscard]] __device__ __forceinline__ static Floats widened(const RunPiece& piece) {
    if constexpr (kType == DType::f32) {
      return Floats::from([&](int i) { return __uint_as_float(piece.at[i]); });
    } else {
      return widen_halves<kType, kCount>(piece);
    }
  }

  __device__ __forceinline__ void store(const RunLayout& layout, const Floats& values) const {
    *const_cast<RunPiece*>(in(layout, ElementwiseProblem::kOut)) = narrowed_run(values, kType);
  }

 private:
  std::uint32_t number_;
};

}  // namespace repro::cuda
