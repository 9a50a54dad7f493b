// Which memory the GPU can move in whole pieces of 16 bytes.
#pragma once

#include "kernels/batch.hpp"
#include "repro/dtype.hpp"

namespace repro::cuda {

inline constexpr int kPieceBytes = 16;

inline bool is_aligned_stride(std::int64_t bytes) {
  constexpr std::int64_t kLimit = std::int64_t{1} << 40;  // of TMA's strides
  return bytes > 0 && bytes % kPieceBytes == 0 && bytes < kLimit;
}

inline bool has_aligned_lines(DType dtype, std::int64_t unit_stride, std::int64_t line_stride) {
  return unit_stride == 1 && is_aligned_stride(line_stride * size_of(dtype));
}

inline bool has_aligned_starts(const void* first, const BatchLayout& batch) {
  return batch.pointers == nullptr && reinterpret_cast<std::uintptr_t>(first) % kPieceBytes == 0 &&
         (batch.stride_bytes == 0 || is_aligned_stride(batch.stride_bytes));
}

}  // namespace repro::cuda
