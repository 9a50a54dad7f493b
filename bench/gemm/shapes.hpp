// The layers that the benchmarks time: y (M x N) = x (M x K) times weights.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "bench/harness/report.hpp"
#include "src/cases/gemm.hpp"

namespace repro::bench {

enum class Data : std::uint8_t {
  normal,
  outliers,    // one value in a hundred is a hundred times larger
  cancelling,  // exponents far apart, and every output exactly zero
};

struct Layer {
  // Its m is unused. The operands are dense: `b` says only whether the weights are K x N (`rows`), as GPT-2
  // stores them, or N x K. `scale_b` is as ScaleFactors takes it.
  cases::SampleSpec spec;
  std::vector<std::int64_t> batch_sizes = {1, 8, 16, 32, 64, 128, 512, 4096};
  int least_weights = 8;  // that calls rotate through
  Data data = Data::normal;

  // "M=1 N=4096 K=4096 bf16", and whatever else is unusual.
  [[nodiscard]] std::string name(std::int64_t m) const;
  [[nodiscard]] Row row(std::int64_t m, std::vector<Timing> timings) const {
    return {name(m), m, spec.n, spec.k, std::move(timings)};
  }
};

// With outputs of the inputs' type.
inline cases::SampleSpec linear(std::int64_t n, std::int64_t k, DType type = DType::bf16) {
  return {.n = n, .k = k, .input = type, .output = type};
}

struct TypeSuite {
  std::string name;
  std::string title;
  std::vector<Layer> layers;
  support::Device device = support::Device::cuda;
};

// What `repro-bench gemm` times.
// "grid": Llama-3-8B's four projections, and two narrow ones: a tensor-parallel shard and an expert router.
// "other": vocabularies, shards, small models and other layouts.
// "random": `count` log-uniform shapes, with M from 1 to 8192, and N and K from 128 to 32768 in multiples
// of 8.
std::vector<TypeSuite> gemm_suites(int count = 1, std::uint64_t seed = 1);
// What `repro-bench types` times.
std::vector<TypeSuite> type_suites();
// What `repro-bench exact-gemm` times.
std::vector<TypeSuite> exact_gemm_suites();

}  // namespace repro::bench
