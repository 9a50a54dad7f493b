// Any strided rows, as contiguous runs or as bands.
#pragma once

#include <algorithm>

#include "kernels/arith/dispatch.hpp"
#include "kernels/reduce/cpu/kernels.hpp"

namespace repro::cpu {

// Rows that interleave are read together, so that each cache line comes once.
inline constexpr int kMaxGroupRows = 32;

struct Range {
  std::int64_t first;
  std::int64_t count;
};

// Calls visit(i, run) for the terms in `terms` of each row i of the group, counted from 0. A row's runs come
// in order, and all but the last have one length, a power of two that depends on the strides alone.
template <class Visit>
void for_each_run(const ReduceProblem& problem, Range rows, Range terms, const Visit& visit) {
  constexpr std::int64_t kCachedBytes = 1 << 18;
  constexpr int kColumnsAhead = 12;
  constexpr int kCopiedLength = 256;
  constexpr int kPitch = kCopiedLength + 16;  // keeps the rows in different cache sets
  const bool copies_x = problem.x.col_stride != 1;
  const bool copies_y = problem.terms == Terms::products && problem.y.col_stride != 1;
  const bool streams = !copies_x && problem.rows * problem.length * size_of(problem.input()) > kCachedBytes;
  const int run_length = copies_x || copies_y ? kCopiedLength : kMaxRunLength;

  arith::with_dtype(problem.input(), [&](auto type) {
    using Element = detail::BitsOf<type()>;
    const auto address = [](const StridedMatrix<const void>& matrix, std::int64_t row, std::int64_t k) {
      return static_cast<const Element*>(matrix.data) + matrix.index(row, k);
    };
    const auto copy = [&](const StridedMatrix<const void> matrix, Range from, std::int64_t k, int length,
                          Element* to) {
      for (int column = 0; column < length; ++column) {
        const Element* source = address(matrix, from.first, k + column);
        // Each column may be on a page of its own.
        const auto* ahead = reinterpret_cast<const char*>(source + kColumnsAhead * matrix.col_stride);
        for (std::size_t line = 0; line < from.count * sizeof(Element); line += 64)
          __builtin_prefetch(ahead + line);
        for (int i = 0; i < from.count; ++i) {
          memcpy(&to[i * kPitch + column], source + i * matrix.row_stride, sizeof(Element));
        }
      }
    };
    alignas(64) Element x_copy[kMaxGroupRows * kPitch];
    alignas(64) Element y_copy[kCopiedLength];
    for (std::int64_t k = terms.first; k < terms.first + terms.count; k += run_length) {
      const auto length = static_cast<int>(std::min<std::int64_t>(run_length, terms.first + terms.count - k));
      if (copies_x) copy(problem.x, rows, k, length, x_copy);
      if (copies_y) copy(problem.y, {0, 1}, k, length, y_copy);
      const Element* y = copies_y ? y_copy : address(problem.y, 0, k);
      for (int i = 0; i < rows.count; ++i) {
        const Element* x = copies_x ? x_copy + i * kPitch : address(problem.x, rows.first + i, k);
        visit(i, Run{x, y, length, problem.input(), problem.terms, streams});
      }
    }
  });
}

// Calls visit(band) for the terms in `terms` of rows that lie side by side.
template <class Visit>
void for_each_band(const ReduceProblem& problem, Range rows, Range terms, const Visit& visit) {
  const auto address = [&](const StridedMatrix<const void>& matrix, std::int64_t row, std::int64_t k) {
    return static_cast<const char*>(matrix.data) + matrix.index(row, k) * size_of(problem.input());
  };
  for (std::int64_t k = terms.first; k < terms.first + terms.count; k += kMaxRunLength) {
    const auto length =
        static_cast<int>(std::min<std::int64_t>(kMaxRunLength, terms.first + terms.count - k));
    const Run first{address(problem.x, rows.first, k),
                    address(problem.y, 0, k),
                    length,
                    problem.input(),
                    problem.terms,
                    false};
    visit(Band{first, static_cast<int>(rows.count), problem.x.col_stride, problem.y.col_stride});
  }
}

}  // namespace repro::cpu
