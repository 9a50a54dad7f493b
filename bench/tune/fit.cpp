#include "bench/tune/fit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace repro::bench {
namespace {

using core::Costs;

struct Term {
  const char* name;
  double Costs::*value;
};

constexpr std::array kTerms{
#define REPRO_COST(name, value) Term{#name, &Costs::name},
#include "src/core/cost_terms.inc"
#undef REPRO_COST
};

const TimedPlan& fastest(const TimedCase& timed) { return *std::ranges::min_element(timed.plans, {}, &TimedPlan::ns); }

// The time lost by picking plans as their estimates favour them, which is smooth where picking the best is not.
// The estimates' own error counts too, so that the coefficients keep their meaning for shapes never measured.
double loss(const TimedCase& timed, const Costs& costs) {
  constexpr int kSharpnessLog2 = 7;
  const double best_ns = fastest(timed).ns;
  double favour_sum = 0;
  double lost = 0;
  double error = 0;
  for (const auto& [plan, ns] : timed.plans) {
    const double estimate = core::estimated_ns(timed.shape, timed.gpu, plan, costs);
    double favour = std::clamp(best_ns / estimate, 0.02, 50.0);
    for (int i = 0; i < kSharpnessLog2; ++i) favour *= favour;
    favour_sum += favour;
    lost += favour * (ns / best_ns - 1);
    error += std::abs(estimate - ns) / std::max(estimate, ns);
  }
  lost /= favour_sum;
  return lost + 4 * lost * lost + 0.15 * error / static_cast<double>(timed.plans.size());
}

double loss(const std::vector<TimedCase>& cases, const Costs& costs) {
  double sum = 0;
  for (const TimedCase& timed : cases) sum += loss(timed, costs);
  return sum;
}

}  // namespace

Costs fit_costs(const std::vector<TimedCase>& cases, int trials) {
  std::mt19937_64 engine(1);
  std::normal_distribution<double> normal;
  Costs best = core::kFittedCosts;
  double least_loss = loss(cases, best);
  std::array<double, kTerms.size()> steps{};
  steps.fill(0.3);
  for (int trial = 0; trial < trials; ++trial) {
    // Terms stand in for one another, so some steps move two.
    const std::array<std::size_t, 2> moved{engine() % kTerms.size(), engine() % kTerms.size()};
    Costs tried = best;
    for (int i = 0; i <= trial % 2; ++i) tried.*kTerms[moved[i]].value *= std::exp(steps[moved[i]] * normal(engine));
    const double tried_loss = loss(cases, tried);
    const bool better = tried_loss < least_loss;
    if (trial % 2 == 0) steps[moved[0]] = std::clamp(steps[moved[0]] * (better ? 1.6 : 0.88), 0.01, 0.7);
    if (!better) continue;
    best = tried;
    least_loss = tried_loss;
  }
  return best;
}

void print_regrets(const std::vector<TimedCase>& cases, const Costs& costs, std::size_t worst_shown) {
  std::vector<std::pair<double, std::string>> regrets;
  double log_sum = 0;
  for (const TimedCase& timed : cases) {
    const TimedPlan& chosen = *std::ranges::min_element(timed.plans, {}, [&](const TimedPlan& entry) {
      return core::estimated_ns(timed.shape, timed.gpu, entry.plan, costs);
    });
    const TimedPlan& best = fastest(timed);
    log_sum += std::log(chosen.ns / best.ns);
    regrets.emplace_back(chosen.ns / best.ns, fmt::format("{}: chose {}; best is {}", timed.name,
                                                          core::describe(chosen.plan), core::describe(best.plan)));
  }
  fmt::print("chosen time over best, in {} cases: geometric mean {:.3f}\n", cases.size(),
             std::exp(log_sum / static_cast<double>(cases.size())));
  std::ranges::sort(regrets, std::greater());
  regrets.resize(std::min(regrets.size(), worst_shown));
  for (const auto& [regret, text] : regrets) fmt::print("  {:.2f} {}\n", regret, text);
}

std::string format_costs(const Costs& costs) {
  std::string text = "// The cost model's coefficients, mostly in nanoseconds for each thing named. Written by `repro-tune fit`.\n";
  for (const Term& term : kTerms) text += fmt::format("REPRO_COST({}, {:.3g})\n", term.name, costs.*term.value);
  return text;
}

}  // namespace repro::bench
