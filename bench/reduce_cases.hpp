// The reductions that `repro-bench reduce` times.
#pragma once

#include <string>
#include <vector>

#include "repro/options.hpp"
#include "src/support/reduction_sample.hpp"

namespace repro::bench {

inline bool is_matrix_reduction(support::Reduction operation) {
  using enum support::Reduction;
  return operation == gemv || operation == row_sums || operation == column_sums;
}

struct ReduceCase {
  support::Reduction operation;
  DType input;
  Mode mode;
  std::int64_t length;
  std::int64_t results = 1;
  bool hard = false;        // every exponent, and a sum of exactly zero
  bool by_columns = false;  // a result's terms lie `results` apart
  bool misaligned = false;  // by one element

  [[nodiscard]] bool reads_y() const {
    return operation == support::Reduction::dot || operation == support::Reduction::gemv;
  }
  [[nodiscard]] DType output() const;
  [[nodiscard]] std::int64_t bytes_read() const {
    return (results + (reads_y() ? 1 : 0)) * length * size_of(input);
  }
  [[nodiscard]] std::string name() const;
};

struct ReduceSuite {
  std::string name;
  std::string title;
  support::Device device;
  std::vector<ReduceCase> cases;
};

std::vector<ReduceSuite> reduce_suites();

}  // namespace repro::bench
