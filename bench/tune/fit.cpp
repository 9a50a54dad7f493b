#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "bench/tune/tune.hpp"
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
#include "src/core/gemm/plan/cost_terms.inc"
#undef REPRO_COST
};

// Two things count. The time lost by picking plans as their estimates favour them, which is smooth where
// picking the best is not, and the estimates' error, above all among the fast plans.
double loss(const TimedCase& timed, const Costs& costs, double error_weight) {
  constexpr int kSharpnessLog2 = 7;
  const double best_ns = timed.fastest().ns;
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

// By the logarithm of each free coefficient. A weak pull back to where they began keeps their meaning on a
// GPU that was never measured.
std::vector<double> gradient(const std::vector<const TimedCase*>& batch, const Costs& costs,
                             double error_weight, const std::vector<Term>& free) {
  constexpr double kStep = 1e-4;
  static cpu::ThreadPool pool(cpu::available_cores());
  const auto mean_loss = [&](const Costs& tried) {
    double total = 0;
    for (const TimedCase* timed : batch) total += loss(*timed, tried, error_weight);
    return total / static_cast<double>(batch.size());
  };
  const double here = mean_loss(costs);
  std::vector<double> slopes(free.size());
  pool.run(std::ssize(free), [&](std::int64_t i, int /*thread*/) {
    const auto value = free[i].value;
    Costs moved = costs;
    moved.*value *= std::exp(kStep);
    slopes[i] = (mean_loss(moved) - here) / kStep + 2e-4 * std::log(costs.*value / core::kFittedCosts.*value);
  });
  return slopes;
}

// Adam, with steps that shrink to nothing.
Costs descend(const std::vector<TimedCase>& cases, Costs costs, int steps, double error_weight,
              const std::vector<Term>& free) {
  std::mt19937_64 engine(1);
  std::vector<const TimedCase*> batch(24);
  std::vector<double> means(free.size());
  std::vector<double> squares(free.size());
  for (int step = 0; step < steps; ++step) {
    std::ranges::generate(batch, [&] { return &cases[engine() % cases.size()]; });
    const std::vector<double> slopes = gradient(batch, costs, error_weight, free);
    const double rate = 0.03 * (steps - step) / steps;
    for (std::size_t i = 0; i < free.size(); ++i) {
      means[i] = std::lerp(means[i], slopes[i], 0.1);
      squares[i] = std::lerp(squares[i], slopes[i] * slopes[i], std::max(0.01, 1.0 / (step + 1)));
      costs.*free[i].value *= std::exp(-rate * means[i] / (std::sqrt(squares[i]) + 1e-6));
    }
  }
  return costs;
}

}  // namespace

Costs fit_costs(const std::vector<TimedCase>& cases, int steps, const std::vector<std::string>& only) {
  if (cases.empty()) throw std::runtime_error("the timings hold no plan that this build has");
  std::vector<Term> free;
  if (only.empty()) free.assign(kTerms.begin(), kTerms.end());
  for (const std::string& name : only) {
    const auto* term = std::ranges::find(kTerms, name, &Term::name);
    if (term == kTerms.end()) throw std::runtime_error("there is no term " + name);
    free.push_back(*term);
  }
  // The error alone has fewer local minima, so it leads at first.
  return descend(cases, descend(cases, core::kFittedCosts, steps / 3, 5, free), steps - steps / 3, 0.3, free);
}

void print_regrets(const std::vector<TimedCase>& cases, const Costs& costs, std::size_t worst_shown) {
  std::vector<std::pair<double, std::string>> regrets;
  double log_sum = 0;
  for (const TimedCase& timed : cases) {
    const TimedPlan& chosen = *std::ranges::min_element(timed.plans, {}, [&](const TimedPlan& entry) {
      return core::estimated_ns(timed.shape, timed.gpu, entry.plan, costs);
    });
    const TimedPlan& best = timed.fastest();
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
