// A seeded operation on rows.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "src/cases/case.hpp"
#include "src/cases/row_function.hpp"

namespace repro::cases {

std::string_view name(RowFunction function);

struct RowsSpec {
  RowFunction function = RowFunction::mean;
  std::int64_t rows = 1;  // of each matrix
  std::int64_t length = 0;
  DType input = DType::f32;
  DType output = DType::f32;  // argmax's indices are the bits of f64 elements
  Values values = Values::fine_normal;
  Storage x = Storage::rows;
  Storage out = Storage::rows;
  // For norms:
  std::optional<DType> weight = std::nullopt;
  std::optional<DType> bias = std::nullopt;
  std::optional<DType> residual = std::nullopt;
  double epsilon = 1e-5;
  support::Stack stack = {};
  bool in_place = false;  // `out` is x, and the sum is the residual. The types must allow it.
  std::uint64_t seed = 1;
  bool round_before_weight = false;

  [[nodiscard]] DType working_type() const;
  [[nodiscard]] std::int64_t output_cols() const { return gives_one_result(function) ? 1 : length; }
};

std::string describe(const RowsSpec& spec);
Cost cost(const RowsSpec& spec);
PlacedCase place(const RowsSpec& spec, Device device);

std::vector<Golden<RowsSpec>> golden_rows();

// What the function does not give is empty.
struct RowsResults {
  [[nodiscard]] Outputs all() const { return {out, sum, mean, rstd}; }

  HostMatrix out;
  HostMatrix sum;
  HostMatrix mean;
  HostMatrix rstd;
};

struct RowsSample {
  explicit RowsSample(const RowsSpec& description);

  // The outputs as they are before the call.
  [[nodiscard]] RowsResults blank_results() const;

  // For a context from `make_context`.
  [[nodiscard]] RowsResults run(const Context& context, Device device) const;

  RowsSpec spec;
  HostMatrix x;
  HostMatrix residual;
  HostMatrix weight;
  HostMatrix bias;
};

// The sample must outlive it.
class PlacedRows {
 public:
  PlacedRows(const RowsSample& sample, Device device);

  void call(const Context& context) const;
  [[nodiscard]] RowsResults read() const;

 private:
  const RowsSpec& spec_;
  RowsResults blank_;
  std::array<PlacedMatrix, 4> inputs_;
  std::array<PlacedMatrix, 4> outputs_;
};

// Calls the library. `out` is one row for the functions that give one result.
void apply(const Context& context, RowFunction function, const ConstRows& x, const Rows& out,
           const NormOptions& options = {});

}  // namespace repro::cases
