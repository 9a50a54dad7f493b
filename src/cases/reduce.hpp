// A seeded reduction or GEMV: its description, its inputs, and a copy of them where a context can work.
#pragma once

#include <optional>
#include <string>

#include "repro/options.hpp"
#include "src/cases/case.hpp"

namespace repro::cases {

enum class Reduction : std::uint8_t { sum, asum, dot, nrm2, row_sums, column_sums, gemv };

std::string_view name(Reduction operation);

inline bool reads_y(Reduction operation) {
  return operation == Reduction::dot || operation == Reduction::gemv;
}

// However few its rows are.
inline bool takes_matrix(Reduction operation) {
  return operation == Reduction::row_sums || operation == Reduction::column_sums ||
         operation == Reduction::gemv;
}

struct ReductionSpec {
  Reduction operation = Reduction::sum;
  std::int64_t length = 0;   // terms in each result
  std::int64_t results = 1;  // 1, except for sums along an axis and gemv
  DType input = DType::f32;
  DType output = DType::f32;
  Values values = Values::full_precision;
  bool cancel = false;        // see `cancel_terms`
  Storage x = Storage::rows;  // as the call sees it: for column sums, x is `length` x `results`
  Storage y = Storage::rows;  // a vector is one row, so `columns` gives it a stride of 8
  Storage out = Storage::rows;
  std::int64_t x_offset = 0;  // elements past where the storage would begin
  std::int64_t y_offset = 0;
  // For gemv:
  double alpha = 1;
  double beta = 0;  // if zero, out starts as NaNs
  std::optional<DType> bias = std::nullopt;
  std::int64_t split_k = 1;
  std::uint64_t seed = 1;
};

// One sample can be run in both modes, so the spec has none.
struct ReductionCase : ReductionSpec {
  Mode mode = Mode::ordered;
  std::optional<Arithmetic> arithmetic = std::nullopt;  // of an ordered gemv
};

std::string describe(const ReductionSpec& spec);
std::string describe(const ReductionCase& which);
Cost cost(const ReductionSpec& spec);
PlacedCase place(const ReductionCase& which, Device device);

std::vector<Golden<ReductionCase>> golden_reductions();

// Result i comes from row i of x, and for dot and gemv from y.
struct ReduceArguments {
  // Only gemv uses more of the options than the mode.
  void call(const Context& context, const GemmOptions& options) const;

  Reduction operation;
  ConstMatrixView x;
  ConstVectorView y;
  VectorView out;
};

// Rewrites the rows of x so that all their terms but two or three near 1 cancel, in pairs that lie anywhere.
// So do their products with the one row of y, if y has a row. With `Values::whole_range`, only exact
// arithmetic finds what is left.
void cancel_terms(HostMatrix& x, HostMatrix& y, std::uint64_t seed);

struct ReductionSample {
  explicit ReductionSample(const ReductionSpec& description);

  ReductionSpec spec;
  HostMatrix x;
  HostMatrix y;
  HostMatrix out;
  HostMatrix bias;
};

// The sample must outlive it.
class PlacedReduction {
 public:
  PlacedReduction(const ReductionSample& sample, Device device);

  [[nodiscard]] MatrixView matrix() const { return x_.view(); }
  [[nodiscard]] VectorView x() const { return support::first_row(matrix()); }
  [[nodiscard]] VectorView y() const { return support::first_row(y_.view()); }
  [[nodiscard]] VectorView out() const { return support::first_row(out_.view()); }
  [[nodiscard]] ScalarView scalar_out() const { return {out().data, out().dtype}; }
  [[nodiscard]] GemmOptions gemv_options(Mode mode) const;

  void reset_out() { out_.reset(); }
  void call(const Context& context, Mode mode, std::optional<Arithmetic> arithmetic = std::nullopt) const;
  [[nodiscard]] HostMatrix read_out() const { return out_.read(); }

  // All three steps, for a context from `make_context`.
  HostMatrix run(const Context& context, Mode mode);

 private:
  const ReductionSample& sample_;
  PlacedMatrix x_;
  PlacedMatrix y_;
  PlacedMatrix out_;
  PlacedMatrix bias_;
};

}  // namespace repro::cases
