#include "reference/attention_mpfr.hpp"

#include <algorithm>
#include <cmath>

#include "reference/attention_model.hpp"
#include "reference/big.hpp"
#include "reference/error_bound.hpp"

namespace repro::reference {
namespace {

double greatest_magnitude(const Elements& head) {
  double greatest = 0x1p-112;
  for (const double value : head) greatest = std::max(greatest, std::abs(value));
  return greatest;
}

// The letters are the manual's.
class TrueQuery {
 public:
  TrueQuery(const AttentionInputs& inputs, const KeyHead& head, const Query& query)
      : inputs_(inputs), options_(inputs.options), head_(head), query_(query) {
    for (const VisibleKey& key : query.visible) weights_.push_back(score(key).then(mpfr_exp));
    if (options_.sinks) {
      const double sink = element(*options_.sinks, query.at.head);
      weights_.push_back(Big(sink).then(mpfr_exp));
      r_ = std::max<long double>(r_, std::abs(sink));
    }
    for (const Big& weight : weights_) denominator_ = denominator_ + weight;
    for (Big& weight : weights_) weight = weight / denominator_;
  }

  [[nodiscard]] TrueAttention results() const {
    const DType input = inputs_.queries.dtype;
    const bool any_order = options_.any_order;
    const bool is_ieee = !any_order && arithmetic_of(inputs_) == Arithmetic::ieee;
    const auto n = static_cast<long double>(weights_.size());
    const long double u = input == DType::f64 ? 0x1p-53L : 0x1p-24L;
    const long double w = is_ieee ? 0 : any_order || input == DType::f16 ? 0x1p-10L : 0x1p-8L + 0x1p-11L;
    const long double x = std::abs(inputs_.scale()) * e_ + w + 16 * u * (r_ + 1);
    const long double g = (any_order ? n + 2 : 2 * std::min(n, 1024.0L) + n / 256 + 40) * u;
    const long double y = input == DType::f64               ? 0x1p-1022L
                          : input == DType::f16 && !is_ieee ? 0x1p-24L
                                                            : 0x1p-126L;
    const long double growth = std::expm1(2 * x + g);
    const double scale = std::abs(options_.value_scale);

    TrueAttention found{
        query_.at, {}, {denominator_.then(mpfr_log).rounded(), x + g + (any_order ? 40 * u : 2 * n * y)}};
    for (std::int64_t column = 0; column < inputs_.values.width; ++column) {
      Big sum;
      long double a = 0;
      long double a_of_heads = 0;
      double greatest = 0;
      for (std::size_t i = 0; i < query_.visible.size(); ++i) {
        if (!query_.visible[i].is_kept) continue;
        const Elements& value = head_.values[query_.visible[i].number];
        sum = sum + weights_[i] * value[column];
        a += scale * weights_[i].rounded() * std::abs(value[column]);
        a_of_heads += scale * weights_[i].rounded() * greatest_magnitude(value);
        greatest = std::max(greatest, std::abs(value[column]));
      }
      const long double rest = any_order ? (1 + growth) * (0x1p-15L + (n + 1) * 0x1p-21L) * a_of_heads
                                         : 4 * n * y * scale * (1 + greatest);
      found.out.push_back({(sum * options_.value_scale).rounded(), growth * a + rest});
    }
    return found;
  }

 private:
  [[nodiscard]] double dot_bound(const Elements& key) const {
    if (!options_.any_order) {
      return dot_error_bound(arithmetic_of(inputs_), inputs_.queries.dtype, query_.elements, key, 1);
    }
    const double of_query = greatest_magnitude(query_.elements);
    const double of_key = greatest_magnitude(key);
    double sum = of_query * of_key;
    for (std::size_t i = 0; i < key.size(); ++i) {
      sum += of_query * std::abs(key[i]) + of_key * std::abs(query_.elements[i]);
    }
    return 0x1p-15 * sum;
  }

  // It also raises E and R.
  Big score(const VisibleKey& visible) {
    const Elements& key = head_.keys[visible.number];
    Big dot;
    for (std::size_t i = 0; i < key.size(); ++i) dot = dot + Big(query_.elements[i]) * key[i];
    const Big scaled = dot * inputs_.scale();
    const double cap = options_.soft_cap;
    const Big bias = Big(visible.bias) - query_.shift;
    const double slope = options_.alibi_slopes ? element(*options_.alibi_slopes, query_.at.head) : 0;
    const Big penalty = Big(slope) * static_cast<double>(visible.distance);
    e_ = std::max<long double>(e_, dot_bound(key));
    r_ = std::max(r_, scaled.magnitude() + cap + bias.magnitude() + penalty.magnitude());
    return (cap != 0 ? cap * (scaled / cap).then(mpfr_tanh) : scaled) + bias - penalty;
  }

  const AttentionInputs& inputs_;
  const AttentionOptions& options_;
  const KeyHead& head_;
  const Query& query_;
  std::vector<Big> weights_;  // the sink's comes last
  Big denominator_;
  long double e_ = 0;
  long double r_ = 0;
};

}  // namespace

std::vector<TrueAttention> true_attention(const AttentionInputs& inputs) {
  std::vector<TrueAttention> rows;
  for_each_key_head(inputs, [&](const KeyHead& head) {
    for (const std::vector<Query>& queries : head.query_heads) {
      for (const Query& query : queries) {
        if (!query.visible.empty()) rows.push_back(TrueQuery(inputs, head, query).results());
      }
    }
  });
  return rows;
}

}  // namespace repro::reference
