// Seeded calls of the functions of statistics.hpp, selection.hpp and scatter.hpp.
#pragma once

#include <span>
#include <string>
#include <variant>

#include "repro/scatter.hpp"
#include "repro/selection.hpp"
#include "repro/statistics.hpp"
#include "src/cases/case.hpp"

namespace repro::cases {

struct PrefixSums {
  bool in_place = false;  // The types must allow it.
};
struct Variances {
  double correction = 1;
  bool root = false;
};
struct Norms {
  VectorNorm norm = VectorNorm::l2;
};
struct TopK {
  std::int64_t k = 1;
  SortOrder order = SortOrder::descending;
};
// Each row has other options, some of them out of range.
struct Draws {};
struct Scattering {
  std::int64_t table_rows = 1;
};
// x's rows are the tokens, and its columns their slots.
struct ExpertSort {
  std::int64_t experts = 1;
};

struct SelectionSpec {
  std::variant<PrefixSums, Variances, Norms, TopK, Draws, Scattering, ExpertSort> function;
  // Of the main input, x.
  std::int64_t rows = 1;
  std::int64_t cols = 1;
  DType input = DType::f32;
  DType output = DType::f32;  // Top-k ignores it.
  Values values = Values::fine_normal;
  Storage storage = Storage::rows;  // of every operand
  IndexType indices = IndexType::i64;
  std::uint64_t seed = 1;
};

std::string describe(const SelectionSpec& spec);
PlacedCase place(const SelectionSpec& spec, Device device);

std::vector<Golden<SelectionSpec>> golden_selections();

// The functions, without their context, so that the models can stand in for the library.
struct SelectionFunctions {
  static SelectionFunctions on(const Context& context);

  std::function<void(ConstMatrixView, MatrixView)> prefix_sum;
  std::function<void(ConstMatrixView, VectorView, VarianceOptions)> variance;
  std::function<void(VectorNorm, ConstMatrixView, VectorView)> vector_norm;
  std::function<void(ConstMatrixView, MatrixView, IndexView, SortOrder)> top_k;
  std::function<void(ConstMatrixView, ConstIndexView, ConstIndexView, IndexView, SamplingOptions)> sample;
  std::function<void(ConstMatrixView, ConstIndexView, MatrixView)> scatter_add;
  std::function<void(ConstIndexView, ExpertRouting)> sort_by_expert;
};

// Indices are the bits of a row of i32 or f64.
IndexView indices_in(const MatrixView& row);

struct SelectionSample {
  explicit SelectionSample(const SelectionSpec& description);

  SelectionSpec spec;
  std::vector<HostMatrix> inputs;  // x is the first
  Outputs outputs;                 // as they are before the call
};

// The sample must outlive it.
class PlacedSelection {
 public:
  PlacedSelection(const SelectionSample& sample, Device device);

  void call(const SelectionFunctions& functions) const;
  // Copies the sample again.
  void reset();
  [[nodiscard]] Outputs read() const;

 private:
  const SelectionSpec& spec_;
  std::vector<PlacedMatrix> inputs_;
  std::vector<PlacedMatrix> outputs_;
};

}  // namespace repro::cases
