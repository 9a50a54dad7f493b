#include "bench/tune/fit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "kernels/cpu/thread_pool.hpp"

namespace repro::bench {
namespace {

using core::Costs;

struct Term {
  std::string_view name;
  double Costs::* value;
};

constexpr std::array kTerms{
#define REPRO_COST(name, value) Term{#name, &Costs::name},
#include "src/core/cost_terms.inc"
#undef REPRO_COST
};

const TimedPlan& fastest(const TimedCase& timed) {
  return *std::ranges::min_element(timed.plans, {}, &TimedPlan::ns);
}

// Three things count. The time lost by picking plans as their estimates favour them, which is smooth where
// picking the best is not. The estimates' error, above all among the fast plans. And the coefficients'
// distance from where they began, so that they keep their meaning on a GPU that was never measured.
double loss(const TimedCase& timed, const Costs& costs, double error_weight) {
  constexpr int kSharpnessLog2 = 7;
  const double best_ns = fastest(timed).ns;
  double favours = 0;
  double lost = 0;
  double weights = 0;
  double error = 0;
  double squared_error = 0;
  for (const auto& [plan, ns] : timed.plans) {
    const double estimate = core::estimated_ns(timed.shape, timed.gpu, plan, costs);
    double favour = std::clamp(best_ns / estimate, 0.02, 50.0);
    for (int i = 0; i < kSharpnessLog2; ++i) favour *= favour;
    favours += favour;
    lost += favour * (ns / best_ns - 1);
    const double weight = (best_ns / ns) * (best_ns / ns);
    const double relative = 2 * (estimate - ns) / (estimate + ns);
    weights += weight;
    error += weight * relative;
    squared_error += weight * relative * relative;
  }
  lost /= favours;
  error /= weights;
  const double variance = std::max(squared_error / weights - error * error, 0.0);
  return lost + 4 * lost * lost + error_weight * (std::sqrt(variance) + 0.3 * std::abs(error));
}

double loss(const std::vector<TimedCase>& cases, const Costs& costs, double error_weight) {
  static cpu::ThreadPool pool(cpu::available_cores());
  std::vector<double> losses(cases.size());
  pool.run(std::ssize(cases),
           [&](std::int64_t i, int /*thread*/) { losses[i] = loss(cases[i], costs, error_weight); });
  double total = std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(cases.size());
  for (const Term& term : kTerms) {
    total += 1e-4 * std::pow(std::log(costs.*term.value / core::kFittedCosts.*term.value), 2);
  }
  return total;
}

Costs search(const std::vector<TimedCase>& cases, Costs best, int trials, double error_weight,
             const std::vector<std::size_t>& free) {
  std::mt19937_64 engine(1);
  std::normal_distribution<double> normal;
  double least_loss = loss(cases, best, error_weight);
  std::array<double, kTerms.size()> steps{};
  steps.fill(0.2);
  for (int trial = 0; trial < trials; ++trial) {
    // Terms stand in for one another, so some steps move two.
    const std::array<std::size_t, 2> moved{free[engine() % free.size()], free[engine() % free.size()]};
    Costs tried = best;
    for (int i = 0; i <= trial % 2; ++i) {
      tried.*kTerms[moved[i]].value *= std::exp(steps[moved[i]] * normal(engine));
    }
    const double tried_loss = loss(cases, tried, error_weight);
    const bool better = tried_loss < least_loss;
    if (trial % 2 == 0) steps[moved[0]] = std::clamp(steps[moved[0]] * (better ? 1.6 : 0.85), 0.01, 0.5);
    if (!better) continue;
    best = tried;
    least_loss = tried_loss;
  }
  return best;
}

}  // namespace

Costs fit_costs(const std::vector<TimedCase>& cases, int trials, const std::vector<std::string>& only) {
  std::vector<std::size_t> free(only.empty() ? kTerms.size() : 0);
  std::iota(free.begin(), free.end(), 0);
  for (const std::string& name : only) {
    free.push_back(std::ranges::find(kTerms, name, &Term::name) - kTerms.begin());
    if (free.back() == kTerms.size()) throw std::runtime_error("there is no term " + name);
  }
  // The error alone has fewer local minima, so it leads at first.
  return search(cases, search(cases, core::kFittedCosts, trials / 2, 5, free), trials / 2, 0.4, free);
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
    regrets.emplace_back(chosen.ns / best.ns,
                         fmt::format("{}: chose {}; best is {}", timed.name, core::describe(chosen.plan),
                                     core::describe(best.plan)));
  }
  fmt::print("chosen time over best, in {} cases: geometric mean {:.3f}\n", cases.size(),
             std::exp(log_sum / static_cast<double>(cases.size())));
  std::ranges::sort(regrets, std::greater());
  regrets.resize(std::min(regrets.size(), worst_shown));
  for (const auto& [regret, text] : regrets) fmt::print("  {:.2f} {}\n", regret, text);
}

std::string format_costs(const Costs& costs) {
  std::string text =
      "// The cost model's coefficients, mostly in nanoseconds for each thing named. Written by `repro-tune "
      "fit`.\n";
  for (const Term& term : kTerms) {
    text += fmt::format("REPRO_COST({}, {:.3g})\n", term.name, costs.*term.value);
  }
  return text;
}

}  // namespace repro::bench
