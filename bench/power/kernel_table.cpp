// A kernel joins the tables, the record and the plots through a row here.
#include <algorithm>

#include "bench/power/kernel.hpp"
#include "src/core/fail.hpp"

namespace repro::bench::power {
namespace {

constexpr bool kQuick = true;

// The first row of each type should be large enough to reach its peak rate: the roofline takes it from there.
std::vector<Kernel> gemm_rows() {
  using enum DType;
  using enum cases::Form;
  using Gemm = cases::SampleSpec;
  const auto plain = [](DType type) { return Gemm{.input = type, .output = type}; };
  const auto exact = [](DType type) { return Gemm{.input = type, .output = type, .mode = Mode::exact}; };
  const auto fp8 = [](Scaling scaling) { return Gemm{.input = e4m3, .output = bf16, .scale_b = scaling}; };
  const Shape cube{8192, 8192, 8192};
  const Shape small_cube{4096, 4096, 4096};
  const Shape cpu_cube{512, 512, 512};
  return {
      {"gemm-bf16", plain(bf16), cube, cpu_cube, kQuick},
      {"gemm-bf16-token", plain(bf16), {1, 4096, 14336}, {1, 1024, 2048}, kQuick},
      {"gemm-bf16-tokens", plain(bf16), {32, 4096, 14336}, {32, 1024, 2048}},
      {"gemm-bf16-split", Gemm{.output = bf16, .split_k = 8}, {32, 1280, 8192}, {32, 256, 2048}},
      {"gemm-bf16-to-f32", Gemm{.output = f32}, small_cube, cpu_cube},
      // Its rows are misaligned.
      {"gemm-bf16-odd", plain(bf16), {4096, 4096, 4097}, {512, 512, 513}},
      {"gemm-f16", plain(f16), cube, cpu_cube},
      {"gemm-fp8-rows", fp8(Scaling::row), cube, cpu_cube},
      {"gemm-fp8-blocks", fp8(Scaling::block_128x128), cube, cpu_cube},
      {"gemm-fp8-tokens", fp8(Scaling::block_128x128), {32, 4096, 14336}, {32, 1024, 2048}},
      {"gemm-int8", Gemm{.input = i8, .output = i32}, cube, cpu_cube},
      {"gemm-tf32", Gemm{.input = f32, .output = f32, .arithmetic = Arithmetic::hopper}, small_cube,
       cpu_cube},
      {"gemm-f32", plain(f32), small_cube, cpu_cube},
      {"gemm-f64", plain(f64), small_cube, cpu_cube},
      {"gemm-f32-exact", exact(f32), small_cube, cpu_cube},
      {"gemm-f64-exact", exact(f64), small_cube, cpu_cube},
      {"gemm-bf16-exact", exact(bf16), small_cube, cpu_cube},
      {"gemm-batched",
       Gemm{.output = bf16, .form = strided, .products = 256},
       {512, 128, 2048},
       {32, 64, 128}},
      {"gemm-grouped",
       Gemm{.output = bf16, .form = grouped, .products = 128},
       {32768, 1536, 2048},
       {1024, 128, 256}},
  };
}

// Their activations and their peers' weights are bf16.
std::vector<Kernel> quantised_rows() {
  using enum WeightFormat;
  const auto row = [](const char* name, WeightFormat format, std::int64_t m) {
    return Kernel{name,
                  cases::SampleSpec{.output = DType::bf16},
                  {m, 4096, 14336},
                  {std::min<std::int64_t>(m, 128), 1024, 2048},
                  false,
                  format};
  };
  return {row("gemm-int4-token", int4, 1), row("gemm-int4-tokens", int4, 32),
          row("gemm-int4-prompt", int4, 4096), row("gemm-mxfp4-token", mxfp4, 1),
          row("gemm-q4-k-token", q4_k, 1)};
}

Kernel reduction_row(cases::Reduction operation, DType input, Mode mode) {
  std::string name =
      core::concatenate(cases::name(operation), "-", repro::name(input), "-", repro::name(mode));
  std::ranges::replace(name, ' ', '-');
  const bool matrix = takes_matrix(operation);
  const bool quick = name == "sum-f32-ordered" || name == "dot-f32-exact";
  return {name, timed_reduction(operation, input, mode), matrix ? Shape{8192, 1, 8192} : Shape{1, 1, 1 << 28},
          matrix ? Shape{2048, 1, 2048} : Shape{1, 1, 1 << 24}, quick};
}

Kernel row_wise_row(cases::RowFunction function, DType input, std::int64_t length) {
  std::string name = core::concatenate(cases::name(function), "-", repro::name(input));
  std::ranges::replace(name, '_', '-');
  // An index has the size of an f64.
  const cases::RowsSpec spec{.function = function,
                             .input = input,
                             .output = function == cases::RowFunction::argmax ? DType::f64 : input};
  return {name, spec, {(1 << 26) / length, 1, length}, {(1 << 21) / length, 1, length}};
}

std::vector<Kernel> row_wise_rows() {
  using enum DType;
  using enum cases::RowFunction;
  constexpr std::int64_t kWidth = 4096;
  constexpr std::int64_t kVocabulary = 128'256;
  return {row_wise_row(mean, f32, kWidth),
          row_wise_row(rms_norm, bf16, kWidth),
          row_wise_row(layer_norm, bf16, kWidth),
          row_wise_row(softmax, bf16, kWidth),
          row_wise_row(log_softmax, f32, kVocabulary),
          row_wise_row(logsumexp, f32, kVocabulary),
          row_wise_row(argmax, f32, kVocabulary),
          row_wise_row(silu, bf16, kWidth),
          row_wise_row(gelu, bf16, kWidth)};
}

std::vector<Kernel> attention_rows() {
  const Shape prefill{1, 8192, 128};
  const Shape cpu_prefill{1, 128, 128};
  return {{"attention-prefill", AttentionLayer{}, prefill, cpu_prefill},
          {"attention-causal", AttentionLayer{.causal = true}, prefill, cpu_prefill},
          {"attention-decode", AttentionLayer{.decodes = true}, {32, 8192, 128}, {2, 1024, 128}}};
}

}  // namespace

std::vector<Kernel> kernel_table() {
  using enum DType;
  using enum Mode;
  using enum cases::Reduction;
  std::vector<Kernel> table = gemm_rows();
  std::ranges::copy(quantised_rows(), std::back_inserter(table));
  const auto add = [&](cases::Reduction operation, std::initializer_list<DType> inputs,
                       std::initializer_list<Mode> modes) {
    for (const DType input : inputs) {
      for (const Mode mode : modes) table.push_back(reduction_row(operation, input, mode));
    }
  };
  add(sum, {f32, f64, bf16}, {ordered, exact});
  add(dot, {f32, f64, f16}, {ordered, exact});
  add(asum, {f32}, {ordered, exact});
  add(row_sums, {f32}, {ordered, exact});
  add(nrm2, {f32}, {exact});        // both modes give this
  add(gemv, {f32, bf16}, {exact});  // ordered, it is a GEMM of one row
  std::ranges::copy(row_wise_rows(), std::back_inserter(table));
  std::ranges::copy(attention_rows(), std::back_inserter(table));
  return table;
}

}  // namespace repro::bench::power
