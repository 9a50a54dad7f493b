// A seeded reduction or GEMV: its description, its inputs, and a copy of them where a context can work.
#pragma once

#include <optional>
#include <string>

#include "repro/context.hpp"
#include "src/support/buffer.hpp"
#include "src/support/host_matrix.hpp"

namespace repro::support {

enum class Reduction : std::uint8_t { sum, asum, dot, nrm2, row_sums, column_sums, gemv };

std::string_view name(Reduction operation);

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

std::string describe(const ReductionSpec& spec);

// Rewrites the rows of x so that all their terms but two or three near 1 cancel, in pairs that lie anywhere.
// So do their products with the one row of y, if y has a row. With `Values::whole_range`, only exact
// arithmetic finds what is left.
void cancel_terms(HostMatrix& x, HostMatrix& y, std::uint64_t seed);

// Result i comes from row i of x, and for dot and gemv from y.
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

  [[nodiscard]] MatrixView matrix() const { return sample_.x.view_in(x_.data()); }
  [[nodiscard]] VectorView x() const { return first_row(matrix()); }
  [[nodiscard]] VectorView y() const { return first_row(sample_.y.view_in(y_.data())); }
  [[nodiscard]] VectorView out() const { return first_row(sample_.out.view_in(out_.data())); }
  [[nodiscard]] ScalarView scalar_out() const { return {out().data, out().dtype}; }
  [[nodiscard]] GemmOptions gemv_options(Mode mode) const;

  void reset_out() { out_.write(sample_.out.bytes()); }
  void call(const Context& context, Mode mode) const;
  [[nodiscard]] HostMatrix read_out() const;

  // All three steps, for a context from `make_context`.
  HostMatrix run(const Context& context, Mode mode);

 private:
  const ReductionSample& sample_;
  Buffer x_;
  Buffer y_;
  Buffer out_;
  Buffer bias_;
};

}  // namespace repro::support
