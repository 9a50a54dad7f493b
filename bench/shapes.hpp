// The layers that the benchmarks time: y (M x N) = x (M x K) times weights.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "repro/options.hpp"

namespace repro::bench {

enum class Data : std::uint8_t {
  normal,
  outliers,    // one value in a hundred is a hundred times larger
  cancelling,  // exponents far apart, and every output exactly zero
};

struct Layer {
  std::int64_t n = 0;
  std::int64_t k = 0;
  DType input = DType::bf16;
  DType output = DType::bf16;
  bool weights_k_by_n = false;  // as GPT-2 stores them; else N x K
  std::int64_t split_k = 1;
  std::vector<std::int64_t> batch_sizes = {1, 8, 16, 32, 64, 128, 512, 4096};
  std::optional<Arithmetic> arithmetic = std::nullopt;
  std::optional<Scaling> scaling = std::nullopt;  // as ScaleFactors takes it
  std::int64_t products = 1;                      // each with its own weights
  bool grouped = false;   // the M rows are dealt out to the products at random; else each has M
  int least_weights = 8;  // that calls rotate through
  std::optional<DType> weights = std::nullopt;  // if their type is not `input`
  Mode mode = Mode::ordered;
  Data data = Data::normal;
  bool adds_to_y = false;  // beta is 1

  [[nodiscard]] DType weight_type() const { return weights.value_or(input); }

  // "M=1 N=4096 K=4096 bf16", and whatever else is unusual.
  [[nodiscard]] std::string name(std::int64_t m) const;
};

// "grid": Llama-3-8B's four projections, and two narrow ones: a tensor-parallel shard and an expert router.
// "other": vocabularies, shards, small models and other layouts.
// "random": `count` log-uniform shapes, with M from 1 to 8192, and N and K from 128 to 32768 in multiples
// of 8.
// Or one of `type_suites`.
std::vector<Layer> suite_layers(const std::string& suite, int count, std::uint64_t seed);

struct TypeSuite {
  std::string name;
  std::string title;
  std::vector<Layer> layers;
  bool on_cpu = false;
};

// What `repro-bench types` times.
std::vector<TypeSuite> type_suites();
// What `repro-bench exact-gemm` times.
std::vector<TypeSuite> exact_gemm_suites();

}  // namespace repro::bench
