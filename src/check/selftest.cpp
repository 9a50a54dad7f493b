#include "src/check/selftest.hpp"

#include <fmt/format.h>

#include <vector>

#include "repro/error.hpp"
#include "src/support/golden.hpp"
#include "src/support/output_file.hpp"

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

// The cases that have this arithmetic, where the device has it.
bool check_golden(Device device, const Context& context, Arithmetic arithmetic) {
  const Arithmetic tensor_cores = arithmetic == Arithmetic::ampere ? arithmetic : Arithmetic::hopper;
  std::size_t cases = 0;
  std::vector<std::string> failures;
  for (const support::GoldenCase& golden : support::golden_cases()) {
    const support::SampleSpec spec = pinned(golden.spec, tensor_cores);
    if (spec.arithmetic != arithmetic || !offers(context, spec)) continue;
    ++cases;
    if (fingerprint_on(device, context, Sample(spec)) != golden.fingerprint(tensor_cores)) {
      failures.push_back(describe(spec));
    }
  }
  return report(fmt::format("golden results of the {} arithmetic", name(arithmetic)), cases, failures);
}

bool check_golden_exact(Device device, const Context& context) {
  std::vector<std::string> failures;
  for (const support::GoldenExactCase& golden : support::golden_exact_cases()) {
    if (fingerprint_on(device, context, Sample(golden.spec)) != golden.fingerprint) {
      failures.push_back(describe(golden.spec));
    }
  }
  return report("golden results of exact GEMM", support::golden_exact_cases().size(), failures);
}

bool check_golden_combines(Device device, const Context& context) {
  std::vector<std::string> failures;
  for (const support::GoldenCombine& golden : support::golden_combines()) {
    if (support::ExpertsSample(golden.spec).run(context, device).fingerprint() != golden.fingerprint) {
      failures.push_back(describe(golden.spec));
    }
  }
  return report("golden results of combining experts", support::golden_combines().size(), failures);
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

bool check_golden_rows(Device device, const Context& context) {
  std::vector<std::string> failures;
  for (const auto& [spec, fingerprint] : support::golden_rows()) {
    if (support::RowsSample(spec).run(context, device).fingerprint() != fingerprint)
      failures.push_back(describe(spec));
  }
  return report("golden results of row reductions and activations", support::golden_rows().size(), failures);
}

bool check_all_golden(Device device, const Context& context) {
  bool passed = true;
  for (const Arithmetic arithmetic : {Arithmetic::hopper, Arithmetic::ampere}) {
    if (device == Device::cpu || arithmetic == context.default_arithmetic(DType::bf16)) {
      passed &= check_golden(device, context, arithmetic);
    }
  }
  passed &= check_golden(device, context, Arithmetic::ieee);
  passed &= check_golden(device, context, Arithmetic::integer);
  passed &= check_golden_exact(device, context);
  passed &= check_golden_combines(device, context);
  passed &= check_golden_reductions(device, context);
  passed &= check_golden_rows(device, context);
  return passed;
}

// The golden products are small. These reach the tiles that real layers get.
bool check_batch_sizes(const Context& gpu, const Context& cpu, const support::SampleSpec& spec) {
  const Sample sample(pinned(spec, gpu.default_arithmetic(DType::bf16)));
  const support::HostMatrix expected = support::PlacedSample(sample, Device::cpu).run(cpu);
  support::PlacedSample placed(sample, Device::cuda);
  const std::vector<std::int64_t> batch_sizes{1, 7, 16, 33, 64, 128, 257, 512, 1000, spec.m};
  std::vector<std::string> failures;
  for (const std::int64_t m : batch_sizes) {
    MatrixView a = placed.a();
    MatrixView c = placed.c();
    GemmOptions options = placed.options();
    a.rows = c.rows = m;
    if (options.scale_a) options.scale_a->factors.rows = m;
    placed.reset_c();
    gemm(gpu, a, placed.b(), c, options);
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
  const std::string_view method =
      spec.mode == Mode::exact ? name(spec.mode) : name(sample.spec.arithmetic.value_or(Arithmetic::hopper));
  return report(fmt::format("batch sizes, from 1 to {}, give the CPU's bits for {} ({})", spec.m,
                            name(spec.input), method),
                batch_sizes.size(), failures);
}

bool check_layers(const Context& gpu, const Context& cpu) {
  using enum DType;
  constexpr auto kFine = support::Values::fine_normal;
  bool passed = true;
  for (const support::SampleSpec& spec : std::initializer_list<support::SampleSpec>{
           {2048, 2048, 512},
           {.m = 1536, .n = 1536, .k = 128, .input = f32, .values = kFine, .arithmetic = Arithmetic::hopper},
           {.m = 1536,
            .n = 1536,
            .k = 384,
            .input = e4m3,
            .scale_a = Scaling::block_1x128,
            .scale_b = Scaling::block_128x128},
           {1536, 1536, 384, i8, i32},
           {1536, 1536, 128, f32, f32, kFine},
           {1536, 1536, 128, f64, f64},
           {.m = 1024, .n = 1024, .k = 512, .input = f32, .values = kFine, .mode = Mode::exact}}) {
    if (offers(gpu, spec))
      passed &= check_batch_sizes(gpu, cpu, spec);
    else
      fmt::print("  skipped: this GPU does not offer {}\n", name(spec.input));
  }
  return passed;
}

}  // namespace

bool selftest(std::optional<Device> only) {
  const Context cpu = Context::cpu();
  bool passed = true;
  if (only != Device::cuda) {
    fmt::print("{}\n", cpu.description());
    passed &= check_all_golden(Device::cpu, cpu);
  }
  bool tested_gpu = false;
  try {
    if (only != Device::cpu) {
      const Context gpu = Context::cuda();
      fmt::print("{}\n", gpu.description());
      passed &= check_all_golden(Device::cuda, gpu);
      passed &= check_layers(gpu, cpu);
      tested_gpu = true;
    }
  } catch (const Error& error) {
    if (only || error.status() != Status::no_device) throw;
    fmt::print("GPU skipped: {}\n", error.what());
  }
  support::print_report(!passed      ? "FAIL: this machine does not give the promised bits.\n"
                        : tested_gpu ? "PASS: this GPU gives the promised bits.\n"
                                     : "PASS: this CPU gives the promised bits. No GPU was tested.\n");
  return passed;
}

}  // namespace repro::check
