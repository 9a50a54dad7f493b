// The parts of `repro-bench power`, on recorded traces, stand-in meters and the CPU.
#include <cmath>
#include <fstream>

#include "bench/power/plan.hpp"
#include "bench/power/report/results.hpp"
#include "tests/support/device_testing.hpp"
#include "tests/support/files.hpp"

namespace repro::bench::power {
namespace {

using support::Device;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using tests::TemporaryFolder;

std::filesystem::path beside_the_tests(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

// save_trace.py makes the files, and works out what they must give with NumPy.
TEST(Energy, OfRecordedTracesIsWhatNumPyFinds) {
  for (const std::string name : {"steady", "slow-polls", "power-limit-from-rest"}) {
    std::ifstream file(beside_the_tests("counter-traces/" + name + ".txt"));
    std::string label;
    double settle_seconds = 0;
    double watts = 0;
    double joules_per_call = 0;
    std::getline(file, label) >> label >> settle_seconds >> label >> watts >> label >> joules_per_call;
    Trace trace;
    for (std::vector<Reading>* series : {&trace.joules, &trace.calls}) {
      std::size_t count = 0;
      file >> label >> count;
      series->resize(count);
      for (Reading& reading : *series) file >> reading.seconds >> reading.total;
    }
    ASSERT_TRUE(file) << name;
    const Window window = window_of(trace, settle_seconds);
    EXPECT_NEAR(window.watts(), watts, 1e-6 * watts) << name;
    EXPECT_NEAR(window.joules_per_call(), joules_per_call, 1e-6 * joules_per_call) << name;
    // Another witness: the card was held at its limit.
    if (name == "power-limit-from-rest") {
      EXPECT_NEAR(window.watts(), 700, 10);
    }
  }
}

TEST(Energy, DoesNotDependOnWhereTheStepsFall) {
  for (int phase_ms = 0; phase_ms < 100; phase_ms += 7) {
    // 500 W, and 2000 calls a second.
    Trace trace{{}, {{0, 0}, {0.3, 600}, {0.66, 1320}}};
    for (int ms = 0; ms < 800; ms += 2)
      trace.joules.push_back({1e-3 * ms, 1e9 + 50 * std::floor((ms + phase_ms) / 100.0)});
    const Window window = window_of(trace, 0.2);
    EXPECT_NEAR(window.watts(), 500, 1e-6) << phase_ms;
    EXPECT_NEAR(window.joules_per_call(), 0.25, 1e-9) << phase_ms;
    EXPECT_LT(window.seconds, 0.46) << "steps after the work, or before it settled, were counted";
  }
}

TEST(Energy, IsMissingWithoutTwoStepsAndStartsAgainAfterAReset) {
  const std::vector<Reading> calls{{0, 0}, {10, 100}};
  const Window stuck = window_of({{{0, 5}, {1, 5}, {3, 5}, {4, 9}}, calls}, 2);
  EXPECT_EQ(stuck.joules, std::nullopt);
  EXPECT_EQ(stuck.calls_per_second(), 10);
  const Window reset = window_of({{{0, 90}, {1, 95}, {2, 99}, {3, 1}, {4, 3}, {5, 5}, {6, 7}}, calls}, 0);
  EXPECT_EQ(reset.joules, 4);
  EXPECT_EQ(reset.seconds, 2);
}

Turn turn_of(double calls, double joules, bool capped) {
  return {{}, 0, {2, calls, joules}, {{1000, std::nullopt, capped}, {1200, std::nullopt, true}}, false};
}

TEST(Figures, ComeFromEachTurnWithTheirSpread) {
  const std::vector turns{turn_of(10, 400, true), turn_of(20, 600, false), turn_of(40, 1000, true)};
  const Figures figures = figures_of(std::vector{0.5, 0.25}, turns, 3, 100);
  const auto triple = [](const std::optional<Spread>& spread) {
    return std::vector{spread.value().least, spread->median, spread->greatest};
  };
  EXPECT_THAT(triple(figures.burst_rate), ElementsAre(6, 9, 12));
  EXPECT_THAT(triple(figures.sustained_rate), ElementsAre(15, 30, 60));
  EXPECT_THAT(triple(figures.watts), ElementsAre(200, 300, 500));
  EXPECT_THAT(triple(figures.joules_per_call), ElementsAre(25, 30, 40));
  EXPECT_THAT(triple(figures.per_joule), ElementsAre(0.075, 0.1, 0.12));
  EXPECT_THAT(triple(figures.per_joule_above_idle), Each(0.15));
  EXPECT_THAT(triple(figures.sm_megahertz), Each(1100));
  EXPECT_FALSE(figures.celsius);
  EXPECT_EQ(figures.power_capped_share, 5.0 / 6);

  const Ratios ratios =
      ratios_of({"ours", {}, {turn_of(20, 400, true)}}, {"peer", {}, {turn_of(10, 600, true)}});
  EXPECT_EQ(ratios.speed->median, 2);
  EXPECT_EQ(ratios.energy->median, 3);
}

// Steps every 20 ms.
class SteadyMeter final : public Meter {
 public:
  explicit SteadyMeter(double watts) : watts_(watts) { limit_watts = 700; }
  std::optional<double> joules() override { return watts_ * 0.02 * std::floor(clock_.seconds() / 0.02); }
  [[nodiscard]] double poll_seconds() const override { return 0.001; }

 private:
  double watts_;
  Stopwatch clock_;
};

// The bounds leave room for a busy machine.
TEST(Turns, LastAWholeSecondAtThePowerLimitAndSettleLongerAfterARest) {
  const Pace pace{.settle_seconds = 0.02, .window_seconds = 0.3};
  SteadyMeter cool(300);
  const Turn brief = TurnTaker(&cool).take(nullptr, pace);
  EXPECT_EQ(brief.settle_seconds, 0.02);
  EXPECT_NEAR(brief.window.watts(), 300, 100);

  SteadyMeter hot(1000);
  const Turn lengthened = TurnTaker(&hot).take(nullptr, pace);
  EXPECT_EQ(lengthened.settle_seconds, 1);
  EXPECT_GT(lengthened.window.seconds, 0.95);

  EXPECT_EQ(pace_at_power_limit(pace, 0.001).settle_seconds, 0.3);
  EXPECT_EQ(pace_at_power_limit({.window_seconds = 2.5}, 0).window_seconds, 3);
}

TEST(Turns, EndThoughTheCounterIsStuck) {
  SteadyMeter stuck(0);
  const auto loop = make_cpu_rig(1)->make_loop({[] { sleep_seconds(0.001); }});
  const Window window =
      TurnTaker(&stuck).take(loop.get(), {.settle_seconds = 0.01, .window_seconds = 0.01}).window;
  EXPECT_EQ(window.joules, std::nullopt);
  EXPECT_GT(window.calls_per_second(), 0);
  EXPECT_LT(window.calls_per_second(), 1000);
}

TEST(Nvml, GivesWhatTheCardHasAndSaysWhatItLacks) {
  const std::string library = beside_the_tests("libfake-nvml.so");
  Notes notes;
  const auto meter = open_nvml("0000:01:00.0", notes, library);
  ASSERT_TRUE(meter) << notes["energy"];
  EXPECT_EQ(notes["driver"], "535.1");
  EXPECT_EQ(meter->limit_watts, 350);
  EXPECT_EQ(meter->joules(), 5'000'000.25);
  EXPECT_EQ(meter->sensors().sm_megahertz, 1410);
  EXPECT_EQ(meter->sensors().celsius, std::nullopt);
  EXPECT_EQ(meter->sensors().power_capped, true);

  EXPECT_FALSE(open_nvml("0000:02:00.0", notes, library));
  EXPECT_THAT(notes["energy"], HasSubstr("nvmlDeviceGetTotalEnergyConsumption: Not Supported"));
  EXPECT_FALSE(open_nvml("0000:01:00.0", notes, library + ".missing"));
  EXPECT_THAT(notes["energy"], HasSubstr("not measured"));
}

TEST(Rapl, AddsThePackagesAcrossAWrap) {
  const TemporaryFolder folder;
  const auto set = [&](const std::string& zone, const char* name, const char* microjoules) {
    std::filesystem::create_directories(folder / zone);
    tests::write_text(folder / zone / "name", name);
    tests::write_text(folder / zone / "max_energy_range_uj", "262000000000\n");
    tests::write_text(folder / zone / "energy_uj", microjoules);
  };
  const auto set_others = [&](const char* microjoules) {
    set("intel-rapl:0:0", "core\n", microjoules);
    set("intel-rapl:2", "psys\n", microjoules);
    set("intel-rapl-mmio:0", "package-0\n", microjoules);
  };
  Notes notes;
  EXPECT_FALSE(open_rapl(notes, folder / "missing"));
  EXPECT_THAT(notes["energy"], HasSubstr("no RAPL counter"));

  set("intel-rapl:0", "package-0\n", "261999000000\n");
  set("intel-rapl:1", "package-1\n", "7000000\n");
  set_others("0\n");
  const auto meter = open_rapl(notes, folder / "");
  ASSERT_TRUE(meter) << notes["energy"];
  set("intel-rapl:0", "package-0\n", "2000000\n");
  set("intel-rapl:1", "package-1\n", "7500000\n");
  set_others("99000000\n");
  EXPECT_EQ(meter->joules(), 3.5);

  std::filesystem::remove(folder / "intel-rapl:1/energy_uj");
  EXPECT_EQ(meter->joules(), std::nullopt);
  EXPECT_FALSE(open_rapl(notes, folder / ""));
  EXPECT_THAT(notes["energy"], HasSubstr("cannot be read"));
}

TEST(Patterns, AreWhatTheirNamesSay) {
  const auto values = [](const char* name) {
    return decode(pattern_named(name).make_run({DType::bf16, 100, 4050, 1}), DType::bf16);
  };
  EXPECT_THAT(values("uniform"), Each(::testing::AllOf(::testing::Ge(0), ::testing::Le(1))));
  EXPECT_NEAR(std::ranges::count(values("sparse"), 0), 0.9 * 4050, 80);
  EXPECT_NEAR(std::ranges::count_if(values("normal"), [](double x) { return std::abs(x) < 1; }), 0.68 * 4050,
              100);
  for (const double value : values("few-bits")) {
    EXPECT_THAT(std::ldexp(std::abs(value), -std::ilogb(value)), ::testing::AnyOf(1, 1.5));
  }
  const std::vector<double> sorted = values("sorted");
  ASSERT_EQ(sorted.size(), 4000U);
  EXPECT_TRUE(std::ranges::is_sorted(std::span(sorted).last(100)));
  EXPECT_LT(sorted[100], sorted[99]);
  EXPECT_THAT(values("ones"), ElementsAre(1));
  EXPECT_THAT(values("zeros"), ElementsAre(0));
}

Kernel small_kernel(const std::string& name, Shape shape) {
  const std::vector<Kernel> table = kernel_table();
  Kernel kernel = table.at(std::ranges::find(table, name, &Kernel::name) - table.begin());
  kernel.shape = shape;
  return kernel;
}

TEST(PowerInputs, RepeatAUsersTensorInTheKernelsType) {
  const TemporaryFolder folder;
  tests::write_text(folder / "w.csv", "1.5,-2,257\n");
  const Pattern tensor = load_tensor(folder / "w.csv", std::nullopt, std::nullopt);
  const Inputs inputs(small_kernel("gemm-bf16", {1, 2, 4}), Device::cpu,
                      {.a = &pattern_named("ones"), .b = &tensor});
  EXPECT_THAT(inputs.read_row(Side::a, 0, 4), Each(1));
  EXPECT_THAT(inputs.read_row(Side::b, 1, 4), ElementsAre(-2, 256, 1.5, -2));
}

// Ours, with a change to each f32 result afterwards.
Contender altered(const Kernel& kernel, const Context& context,
                  const std::function<void(const Operands&, float&)>& alter) {
  return {"altered", [alter, ours = our_contender(kernel, context)](const Operands& operands) -> Work {
            return [alter, operands, call = ours.bind(operands)] {
              call();
              alter(operands, *static_cast<float*>(operands.out.data));
            };
          }};
}

TEST(BitChecks, EachCatchTheirOwnKindOfChange) {
  const auto rig = make_cpu_rig(1);
  const Kernel kernel = small_kernel("gemm-bf16-to-f32", {5, 8, 32});
  const Inputs inputs(kernel, Device::cpu, {.most_rows = 64});
  const auto distinct = [&](const std::function<void(int lane, const Operands&, float&)>& alter) {
    std::vector<Contender> by_lane(kLanes);
    for (int lane = 0; lane < kLanes; ++lane)
      by_lane[lane] = altered(kernel, rig->context(lane), std::bind_front(alter, lane));
    const BitChecks checks = check_bits(*rig, inputs, by_lane);
    return std::vector{checks.runs.distinct, checks.streams.distinct, checks.batch_sizes->distinct};
  };
  EXPECT_THAT(distinct([](int, const Operands&, float&) {}), ElementsAre(1, 1, 1));
  EXPECT_THAT(distinct([](int lane, const Operands&, float& out) { out += lane == 2 ? 1 : 0; }),
              ElementsAre(1, 2, 1));
  EXPECT_THAT(distinct([](int, const Operands& call, float& out) { out += call.a.rows > 16 ? 1 : 0; }),
              ElementsAre(1, 1, 2));
  std::atomic<int> calls = 0;
  EXPECT_THAT(distinct([&](int, const Operands&, float& out) { out += ++calls == 3 ? 1 : 0; }),
              ElementsAre(2, 1, 1));

  const std::vector<Contender> idle(kLanes, {"idle", [](const Operands&) { return [] {}; }});
  EXPECT_FALSE(check_bits(*rig, inputs, idle).held());
}

// Exact kernels are held to MPFR elsewhere, so more than half an ulp here is the fault of the samples.
TEST(Accuracy, OfEveryKernelInTheTableFitsItsMode) {
  const auto rig = make_cpu_rig(1);
  const Pattern short_period{"short", [](RunRequest request) {
                               request.elements = request.seed == 1 ? 101 : 37;
                               return pattern_named("normal").make_run(request);
                             }};
  for (Kernel kernel : kernel_table()) {
    kernel.set_shape(
        {kernel.has_rows() ? 20 : 1, kernel.counts_operations() ? 9 : 1, kernel.has_rows() ? 300 : 5000});
    const Inputs inputs(kernel, Device::cpu, {.a = &short_period, .b = &short_period, .rotates = false});
    const Accuracy accuracy = ExactSamples(inputs).accuracy_of(*rig, our_contender(kernel, rig->context(0)));
    const bool has_few_bits = size_of(kernel.output()) <= 2 || kernel.type() == "tf32";
    const bool quantises_a = kernel.format && weights::traits(*kernel.format).is_gguf();
    EXPECT_LT(accuracy.relative, quantises_a ? 3e-2 : has_few_bits ? 1e-2 : 1e-4) << kernel.name;
    if (kernel.mode() == Mode::exact) {
      EXPECT_LE(accuracy.worst_ulps, 0.5) << kernel.name;
    }
  }
}

TEST(Accuracy, CountsAKnownError) {
  const auto rig = make_cpu_rig(1);
  const Kernel kernel = small_kernel("sum-f32-exact", {1, 1, 1024});
  const Inputs inputs(kernel, Device::cpu, {.a = &pattern_named("ones")});
  const Accuracy accuracy = ExactSamples(inputs).accuracy_of(
      *rig, altered(kernel, rig->context(0), [](const Operands&, float& out) { out += 0x3p-13F; }));
  EXPECT_EQ(accuracy.worst_ulps, 3);
  EXPECT_EQ(accuracy.relative, 0x3p-23);
}

TEST(Crossover, IsWhereTheGpuStaysAhead) {
  const auto race = [](std::int64_t size, double cpu) {
    return Race{size, {cpu, cpu, cpu}, {10, 10, 10}, true};
  };
  EXPECT_EQ(
      (Crossover{"", {race(8, 1), race(16, 11), race(32, 9), race(64, 20), race(128, 50)}}.gpu_wins_from()),
      64);
  EXPECT_EQ((Crossover{"", {race(8, 11), race(16, 9)}}.gpu_wins_from()), std::nullopt);
}

TEST(PowerPlan, ByDefaultHasEveryKernelAndSweepsEveryPatternThroughOneGemm) {
  const Plan plan = make_plan({}, Device::cuda, 8e9);
  EXPECT_EQ(plan.kernels.size(), kernel_table().size());
  for (const Pattern& pattern : built_in_patterns()) {
    EXPECT_GT(std::ranges::count(plan.data_cases, pattern.name, &DataCase::pattern), 0) << pattern.name;
  }
  for (const DataCase& data : plan.data_cases) {
    EXPECT_EQ(data.kernel.name, "gemm-bf16");
    EXPECT_EQ(data.a.name, data.operand == "b" ? "normal" : data.pattern);
    EXPECT_EQ(data.b.name, data.operand == "a" ? "normal" : data.pattern);
  }
  EXPECT_THAT([] { make_plan({}, Device::cuda, 1e9); },
              ::testing::ThrowsMessage<std::runtime_error>(HasSubstr("GB")));
}

}  // namespace
}  // namespace repro::bench::power
