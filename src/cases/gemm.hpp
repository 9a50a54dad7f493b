// A seeded GEMM: its description, its inputs, and a copy of them where a context can work.
#pragma once

#include <optional>
#include <string>

#include "repro/gemm.hpp"
#include "src/cases/case.hpp"

namespace repro::cases {

enum class Form : std::uint8_t {
  dense,
  strided,      // a batch of consecutive matrices
  interleaved,  // a strided batch, laid out as attention heads are
  pointers,     // a, b and c are each scattered
  mixed,        // a is consecutive, b scattered and c interleaved
  grouped,      // `m` counts all the rows. The groups are uneven, some are empty, and rows are left over.
  grouped_pointers,  // b is scattered
};

constexpr bool is_grouped(Form form) { return form >= Form::grouped; }

struct SampleSpec {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  DType input = DType::bf16;
  DType output = DType::f32;
  Values values = Values::normal;
  std::int64_t split_k = 1;
  double alpha = 1;
  double beta = 0;  // if zero, c starts as NaNs
  std::optional<DType> bias = std::nullopt;
  Storage a = Storage::rows;
  Storage b = Storage::columns;  // b is K x N, so these are a linear layer's weights
  Storage c = Storage::rows;
  std::optional<Arithmetic> arithmetic = std::nullopt;
  std::uint64_t seed = 1;
  std::optional<DType> input_b = std::nullopt;  // if b's type is not `input`
  std::optional<Scaling> scale_a = std::nullopt;
  std::optional<Scaling> scale_b = std::nullopt;
  Storage scales = Storage::packed_rows;
  Values scale_values = Values::full_precision;
  Form form = Form::dense;
  std::int64_t products = 1;  // or groups
  std::int64_t repeat_a = 1;  // in a batch, each matrix of a serves this many products
  std::int64_t repeat_b = 1;
  bool per_product = true;  // else all share one bias, and one matrix of each scale's factors
  Mode mode = Mode::ordered;

  [[nodiscard]] DType b_type() const { return input_b.value_or(input); }
  [[nodiscard]] bool is_fp8() const { return input == DType::e4m3 || input == DType::e5m2; }
  // Of a and of c, in all products together.
  [[nodiscard]] std::int64_t all_rows() const { return is_grouped(form) ? m : products * m; }
  // Without the bias and the scales, which point to memory.
  [[nodiscard]] GemmOptions options() const { return {mode, arithmetic, split_k, alpha, beta}; }
};

// The spec, naming the arithmetic that it has on a device with these tensor cores. They replace a `hopper` or
// `ampere` that it names, so one spec describes tf32 for every device.
SampleSpec pinned(SampleSpec spec, Arithmetic tensor_cores);

// False for another GPU's arithmetic, and for ordered 8-bit floats on a GPU that is not sm_90.
bool offers(const Context& context, const SampleSpec& spec);

std::string describe(const SampleSpec& spec);
Cost cost(const SampleSpec& spec);
PlacedCase place(const SampleSpec& spec, Device device);

std::vector<Golden<SampleSpec>> golden_products(Arithmetic arithmetic);
// MPFR made these.
std::vector<Golden<SampleSpec>> golden_exact_products();

// One row of i32. Some groups are empty, and the last eighth of the rows is in none.
HostMatrix uneven_group_ends(std::int64_t rows, std::int64_t groups, Storage storage, std::uint64_t seed);

struct Sample {
  explicit Sample(const SampleSpec& description);

  SampleSpec spec;
  HostMatrix a;
  HostMatrix b;
  HostMatrix c;
  HostMatrix bias;  // a row for each product
  HostMatrix scale_a;
  HostMatrix scale_b;
  HostMatrix group_ends;  // one row
};

// The sample must outlive it.
class PlacedSample {
 public:
  PlacedSample(const Sample& sample, Device device);

  // The arguments of every form. Outside a batch, an operand's count is 1.
  [[nodiscard]] MatrixBatch a_batch() const { return a_.batch(); }
  [[nodiscard]] MatrixBatch b_batch() const { return b_.batch(); }
  [[nodiscard]] MatrixBatch c_batch() const { return c_.batch(); }
  [[nodiscard]] std::optional<ConstVectorView> group_ends() const;
  [[nodiscard]] GemmOptions options() const;

  // The first matrices.
  [[nodiscard]] MatrixView a() const { return a_.view(); }
  [[nodiscard]] MatrixView b() const { return b_.view(); }
  [[nodiscard]] MatrixView c() const { return c_.view(); }

  // Calls `use` with the arguments that `gemm` takes in this form, between the context and the options.
  template <class Use>
  auto with_arguments(const Use& use) const {
    if (is_grouped(sample_.spec.form))
      return use(a(), b_batch(), c(), support::first_row(group_ends_.view()));
    return sample_.spec.form == Form::dense ? use(a(), b(), c()) : use(a_batch(), b_batch(), c_batch());
  }

  [[nodiscard]] ScratchSize scratch_size(const Context& context) const;

  void reset_a() { a_.reset(); }
  void reset_c() { c_.reset(); }
  // Copies the sample's ends again, after a change.
  void reset_group_ends() { group_ends_.reset(); }
  void call_gemm(const Context& context) const { call_gemm(context, options()); }
  void call_gemm(const Context& context, const GemmOptions& chosen) const;
  [[nodiscard]] HostMatrix read_c() const { return c_.read(); }

  // All three steps, for a context from `make_context`.
  HostMatrix run(const Context& context);

 private:
  const Sample& sample_;
  PlacedMatrix a_;
  PlacedMatrix b_;
  PlacedMatrix c_;
  PlacedMatrix bias_;
  PlacedMatrix scale_a_;
  PlacedMatrix scale_b_;
  PlacedMatrix group_ends_;
};

}  // namespace repro::cases
