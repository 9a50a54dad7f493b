#include "src/check/selftest.hpp"

#include <fmt/format.h>

#include <vector>

#include "repro/error.hpp"
#include "src/support/golden.hpp"

namespace repro::check {
namespace {

using support::Device;
using support::Sample;

std::uint64_t fingerprint_on(Device device, const Context& context, const Sample& sample) {
  return support::PlacedSample(sample, device).run(context).fingerprint();
}

bool report(const std::string& what, std::size_t cases, const std::vector<std::string>& failures) {
  fmt::print("  {} {} of {} {}\n", failures.empty() ? "ok  " : "FAIL", cases - failures.size(), cases, what);
  for (const std::string& failure : failures) fmt::print("       differs: {}\n", failure);
  return failures.empty();
}

bool check_golden(Device device, const Context& context, Arithmetic arithmetic) {
  std::vector<std::string> failures;
  for (support::GoldenCase golden : support::golden_cases()) {
    golden.spec.arithmetic = arithmetic;
    if (fingerprint_on(device, context, Sample(golden.spec)) != golden.fingerprint(arithmetic)) {
      failures.push_back(describe(golden.spec));
    }
  }
  return report(fmt::format("golden results of the {} arithmetic", name(arithmetic)),
                support::golden_cases().size(), failures);
}

bool check_golden_reductions(Device device, const Context& context) {
  std::size_t cases = 0;
  std::vector<std::string> failures;
  for (const support::GoldenReduction& golden : support::golden_reductions()) {
    const support::ReductionSample sample(golden.spec);
    support::PlacedReduction placed(sample, device);
    for (const auto& [mode, fingerprint] : golden.fingerprints()) {
      ++cases;
      if (placed.run(context, mode).fingerprint() != fingerprint) {
        failures.push_back(fmt::format("{} {}", name(mode), describe(golden.spec)));
      }
    }
  }
  return report("golden results of reductions, ordered and exact", cases, failures);
}

// The golden products are small. These reach the tiles that real layers get.
bool check_batch_sizes(const Context& gpu, const Context& cpu) {
  Sample sample({.m = 2048, .n = 2048, .k = 512, .arithmetic = gpu.default_arithmetic(DType::bf16)});
  const support::HostMatrix expected = support::PlacedSample(sample, Device::cpu).run(cpu);
  support::PlacedSample placed(sample, Device::cuda);
  const std::vector<std::int64_t> batch_sizes{1, 7, 16, 33, 64, 128, 257, 512, 1000, 2048};
  std::vector<std::string> failures;
  for (const std::int64_t m : batch_sizes) {
    MatrixView a = placed.a();
    MatrixView c = placed.c();
    a.rows = c.rows = m;
    placed.reset_c();
    gemm(gpu, a, placed.b(), c, placed.options());
    const support::HostMatrix actual = placed.read_c();
    bool same = true;
    for (std::int64_t row = 0; row < m; ++row) {
      for (std::int64_t col = 0; col < c.cols; ++col) {
        same &= actual.bits(row, col) == expected.bits(row, col);
      }
    }
    if (same) continue;
    support::SampleSpec failed = sample.spec;
    failed.m = m;
    failures.push_back(describe(failed));
  }
  return report("batch sizes, from 1 to 2048, give the CPU's bits", batch_sizes.size(), failures);
}

}  // namespace

bool selftest(std::optional<Device> only) {
  const Context cpu = Context::cpu();
  bool passed = true;
  if (only != Device::cuda) {
    fmt::print("{}\n", cpu.description());
    for (const Arithmetic arithmetic : {Arithmetic::hopper, Arithmetic::ampere}) {
      passed &= check_golden(Device::cpu, cpu, arithmetic);
    }
    passed &= check_golden_reductions(Device::cpu, cpu);
  }
  bool tested_gpu = false;
  try {
    if (only != Device::cpu) {
      const Context gpu = Context::cuda();
      fmt::print("{}\n", gpu.description());
      passed &= check_golden(Device::cuda, gpu, gpu.default_arithmetic(DType::bf16));
      passed &= check_golden_reductions(Device::cuda, gpu);
      passed &= check_batch_sizes(gpu, cpu);
      tested_gpu = true;
    }
  } catch (const Error& error) {
    if (only || error.status() != Status::no_device) throw;
    fmt::print("GPU skipped: {}\n", error.what());
  }
  fmt::print("{}\n", !passed      ? "FAIL: this machine does not give the promised bits."
                     : tested_gpu ? "PASS: this GPU gives the promised bits."
                                  : "PASS: this CPU gives the promised bits. No GPU was tested.");
  return passed;
}

}  // namespace repro::check
