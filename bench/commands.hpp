// What each command of repro-bench runs.
#pragma once

#include <filesystem>
#include <optional>

#include "bench/benchmarks.hpp"
#include "bench/power/plan.hpp"
#include "src/support/buffer.hpp"

namespace repro::bench {

struct Request {
  std::optional<support::Device> device;
  std::vector<std::string> suites;
  std::optional<std::filesystem::path> json;
  Layer layer{linear(4096, 4096), {}};
  int threads = 0;
  bool no_overlap = false;
  bool portable = false;
  int random_count = 40;
  std::uint64_t seed = 1;
  WeightsChoices weights;
  power::Choices power;
  bool list_kernels = false;
  bool traces = false;
  std::string launcher = "mpirun";
  int ranks = 0;

  [[nodiscard]] bool uses_gpu() const {
    return device ? device == support::Device::cuda : support::has_gpu();
  }
};

void run_gemm(const Request& request, Report& report);
void run_reduce(const Request& request, Report& report);
void run_layers(const std::vector<TypeSuite>& suites, const Request& request, Report& report,
                bool against_every_way = false);
void run_layer(Request request, Report& report);
void run_weights(const Request& request, Report& report);
void run_ranks(const Request& request, Report& report);
// Returns whether our bits held.
bool run_power(const Request& request);

}  // namespace repro::bench
