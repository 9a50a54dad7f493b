// How a token is drawn. Weights are integers, so a device may add them in any order and need not sort a row.
#pragma once

#include <cfloat>

#include "kernels/arith/row_rules.hpp"
#include "kernels/selection/problem.hpp"
#include "kernels/selection/ranking.hpp"

namespace repro {

// The greatest logit's weight. Those of 2^23 columns still fit in 64 bits.
inline constexpr float kWholeWeight = 0x1p40F;
// Below this exponent every weight is 0.
inline constexpr float kLeastExponent = -28;
// Tokens are first counted in this many ranges of their exponents.
inline constexpr int kRankBuckets = 1024;

// Of some tokens.
struct Mass {
  std::uint64_t weight = 0;
  std::uint32_t count = 0;

  REPRO_HOST_DEVICE Mass operator+(const Mass& other) const {
    return {weight + other.weight, count + other.count};
  }
  REPRO_HOST_DEVICE Mass operator-(const Mass& other) const {
    return {weight - other.weight, count - other.count};
  }
};

// A count or weight for the first tokens to reach together. It is at least 1, and no more than all have.
struct MassGoal {
  std::uint64_t amount;
  bool is_weight;

  [[nodiscard]] REPRO_HOST_DEVICE bool is_met_by(const Mass& mass) const {
    return (is_weight ? mass.weight : mass.count) >= amount;
  }
};

// The token that meets a goal, and the mass up to and including it.
struct RankedToken {
  std::uint64_t item;
  Mass through;
};

// From a row's logits to exponents, buckets and weights.
struct Weighing {
  float greatest = 0;
  float scale = 0;
  float floor = 0;  // Tokens with a lower exponent are left out.
  float buckets_per_unit = 0;

  // Spreads the buckets over the exponents down to that of `least_logit`, or to the floor.
  REPRO_HOST_DEVICE void span(float new_floor, float least_logit) {
    floor = new_floor;
    const float least = exponent(least_logit) > floor ? exponent(least_logit) : floor;
    buckets_per_unit = (kRankBuckets - 1) / (least < -0x1p-20F ? least : -0x1p-20F);
  }

  [[nodiscard]] REPRO_HOST_DEVICE float exponent(float logit) const { return (logit - greatest) * scale; }

  // It never falls as the logit does. -1 for a token that is left out.
  [[nodiscard]] REPRO_HOST_DEVICE int bucket(float logit) const {
    return exponent(logit) >= floor ? static_cast<int>(exponent(logit) * buckets_per_unit) : -1;
  }

  REPRO_HOST_DEVICE static std::uint64_t weight_of_share(float share) {
    return static_cast<std::uint64_t>(share * kWholeWeight);
  }
  [[nodiscard]] REPRO_HOST_DEVICE std::uint64_t weight(float logit) const {
    return weight_of_share(arith::Elementary<arith::OneLane<float>>::exp(exponent(logit)));
  }
};

// The first two words of Philox4x32-10, whose key is the seed and whose counter is the position.
REPRO_HOST_DEVICE std::uint64_t random_bits(std::uint64_t seed, std::uint64_t position) {
  const auto low = [](std::uint64_t bits) { return static_cast<std::uint32_t>(bits); };
  std::uint32_t words[4] = {low(position), low(position >> 32), 0, 0};
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * words[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * words[2];
    words[0] = low(second >> 32) ^ words[1] ^ (low(seed) + round * 0x9E3779B9U);
    words[2] = low(first >> 32) ^ words[3] ^ (low(seed >> 32) + round * 0xBB67AE85U);
    words[1] = low(second);
    words[3] = low(first);
  }
  return std::uint64_t{words[0]} << 32 | words[1];
}

// One row's options, and the steps from its first token to the one that is drawn.
class SampleRequest {
  using Rules = arith::RowRules<float>;

 public:
  REPRO_HOST_DEVICE SampleRequest(const SampleProblem& problem, std::int64_t row)
      : top_k(problem.top_ks.data != nullptr ? load_index(problem.top_ks, row) : problem.top_k),
        temperature_(problem.temperature.of(row)),
        top_p_(problem.top_p.of(row)),
        min_p_(problem.min_p.of(row)),
        seed_(load_index(problem.seeds, row)),
        position_(load_index(problem.positions, row)) {}

  struct Drawn {
    int token;
    float logprob;
  };

  // `ranked` has `Mass survey(const Weighing&)`, which counts the tokens that are not left out, and
  // `RankedToken find(const MassGoal&)`. It may leave out any that come after the top k.
  template <class Ranked>
  REPRO_HOST_DEVICE Drawn draw(std::uint64_t first_item, float least_logit, Ranked& ranked) const {
    const float greatest = value_of_item(first_item);
    if (!(std::abs(greatest) <= FLT_MAX)) return {column_of(first_item), NAN};
    if (!(temperature_ > 0)) return {column_of(first_item), 0};

    const float reciprocal = Rules::Lane::divide(1, temperature_);
    Weighing weighing{greatest, reciprocal < FLT_MAX ? reciprocal : FLT_MAX};
    const auto survey = [&](float floor) {
      weighing.span(floor, least_logit);
      return ranked.survey(weighing);
    };
    const float min_p_floor = !(min_p_ > 0x1p-40F) ? kLeastExponent : min_p_ < 1 ? Rules::log(min_p_) : 0;
    // Top-p's share is of the weight before min-p acts.
    Mass kept = survey(top_p_ < 1 ? kLeastExponent : min_p_floor);
    if (top_k > 0 && top_k < kept.count) {
      kept = ranked.find({static_cast<std::uint64_t>(top_k), false}).through;
    }
    if (top_p_ < 1) {
      const std::uint64_t fraction = top_p_ > 0 ? static_cast<std::uint64_t>(top_p_ * 0x1p64F) : 0;
      const std::uint64_t share = part_of(kept.weight, fraction);
      const RankedToken last = ranked.find({share > 0 ? share : 1, true});
      kept = weighing.exponent(value_of_item(last.item)) >= min_p_floor ? last.through : survey(min_p_floor);
    }
    const std::uint64_t item =
        ranked.find({part_of(kept.weight, random_bits(seed_, position_)) + 1, true}).item;
    const float total = static_cast<float>(kept.weight) * (1 / kWholeWeight);
    return {column_of(item), weighing.exponent(value_of_item(item)) - Rules::log(total)};
  }

  std::int64_t top_k;

 private:
  // The fraction counts 2^-64.
  REPRO_HOST_DEVICE static std::uint64_t part_of(std::uint64_t weight, std::uint64_t fraction) {
    return static_cast<std::uint64_t>(detail::Uint128{weight} * fraction >> 64);
  }

  float temperature_;
  float top_p_;
  float min_p_;
  std::uint64_t seed_;
  std::uint64_t position_;
};

}  // namespace repro
