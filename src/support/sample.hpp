// A seeded GEMM: its description, its inputs, and a copy of them where a context can work.
#pragma once

#include <optional>
#include <string>

#include "repro/gemm.hpp"
#include "src/support/buffer.hpp"
#include "src/support/host_matrix.hpp"

namespace repro::support {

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
};

std::string describe(const SampleSpec& spec);

struct Sample {
  explicit Sample(const SampleSpec& description);

  // With the bias at `bias_view`, if the sample has one.
  [[nodiscard]] GemmOptions options(const ConstMatrixView& bias_view) const;

  SampleSpec spec;
  HostMatrix a;
  HostMatrix b;
  HostMatrix c;
  HostMatrix bias;
};

// The sample must outlive it.
class PlacedSample {
 public:
  PlacedSample(const Sample& sample, Device device);

  [[nodiscard]] MatrixView a() const { return sample_.a.view_in(a_.data()); }
  [[nodiscard]] MatrixView b() const { return sample_.b.view_in(b_.data()); }
  [[nodiscard]] MatrixView c() const { return sample_.c.view_in(c_.data()); }
  [[nodiscard]] GemmOptions options() const { return sample_.options(sample_.bias.view_in(bias_.data())); }

  void reset_c() { c_.write(sample_.c.bytes()); }
  void call_gemm(const Context& context) const { gemm(context, a(), b(), c(), options()); }
  [[nodiscard]] HostMatrix read_c() const;

  // All three steps, for a context from `make_context`.
  HostMatrix run(const Context& context);

 private:
  const Sample& sample_;
  Buffer a_;
  Buffer b_;
  Buffer c_;
  Buffer bias_;
};

}  // namespace repro::support
