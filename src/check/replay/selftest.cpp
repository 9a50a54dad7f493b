#include "src/check/replay/selftest.hpp"

#include <fmt/format.h>

#include <vector>

#include "repro/error.hpp"
#include "src/cases/catalog.hpp"
#include "src/core/backend.hpp"
#include "src/support/output_file.hpp"

namespace repro::check {
namespace {

using cases::Sample;
using support::Device;

bool report(const std::string& what, std::size_t cases, const std::vector<std::string>& failures) {
  fmt::print("  {} {} of {} {}\n", failures.empty() ? "ok  " : "FAIL", cases - failures.size(), cases, what);
  for (const std::string& failure : failures) fmt::print("       differs: {}\n", failure);
  return failures.empty();
}

bool check_golden(Device device, const Context& context) {
  bool passed = true;
  for (const auto& [title, results] : cases::golden_sets(context)) {
    std::vector<std::string> failures;
    for (const auto& [spec, fingerprint] : results) {
      if (fingerprint_on(spec, context, device) != fingerprint) failures.push_back(describe(spec));
    }
    passed &= report("golden results of " + title, results.size(), failures);
  }
  return passed;
}

cases::SampleSpec pinned_for(const Context& gpu, cases::SampleSpec spec) {
  const Arithmetic own = core::Backend::of(gpu).tensor_core_arithmetic(spec.input);
  if (spec.is_fp8()) spec.arithmetic = own;
  return pinned(spec, own);
}

// The golden products are small. These reach the tiles that real layers get.
bool check_batch_sizes(const Context& gpu, const Context& cpu, const cases::SampleSpec& spec) {
  const Sample sample(pinned_for(gpu, spec));
  const support::HostMatrix expected = cases::PlacedSample(sample, Device::cpu).run(cpu);
  cases::PlacedSample placed(sample, Device::cuda);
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
    cases::SampleSpec failed = sample.spec;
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
  for (const cases::SampleSpec& spec : std::initializer_list<cases::SampleSpec>{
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
    if (offers(gpu, pinned_for(gpu, spec)))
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
    passed &= check_golden(Device::cpu, cpu);
  }
  bool tested_gpu = false;
  try {
    if (only != Device::cpu) {
      const Context gpu = Context::cuda();
      fmt::print("{}\n", gpu.description());
      passed &= check_golden(Device::cuda, gpu);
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
