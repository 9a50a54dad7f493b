#include "reference/attention_model.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "reference/elementary_model.hpp"
#include "reference/formats.hpp"
#include "reference/ordered_model.hpp"
#include "reference/ordered_tree.hpp"

namespace repro::reference {
namespace {

// The factors of a chain, for each column: a number times a head.
struct WeightedHeads {
  void add(double weight, const Elements& head) {
    weights.push_back(weight);
    heads.push_back(&head);
  }

  // Adds products of +0, up to that many in all.
  void pad_to(std::int64_t count) {
    weights.resize(count);
    heads.resize(count);
  }

  Elements weights;
  std::vector<const Elements*> heads;
};

// What all three algorithms share. The letters are the manual's.
template <class Real>
struct ScoreModel {
  using Math = ElementaryModel<Real>;
  static constexpr Real kLog2E = Math::Known::kLog2E;
  static constexpr Real kLn2 = Math::Known::kLn2;
  static constexpr Real kLeastExponent = std::numeric_limits<Real>::min_exponent - 1;

  explicit ScoreModel(const AttentionInputs& given) : inputs(given), options(given.options) {
    const double s = inputs.scale();
    const double unit = options.soft_cap != 0 ? options.soft_cap : s >= 0x1p-32 && s <= 0x1p32 ? s : 1;
    s_over_unit = static_cast<Real>(s / unit);
    one_over_unit = static_cast<Real>(1 / unit);
    c = static_cast<Real>(unit * std::numbers::log2e);
  }

  [[nodiscard]] bool is_ieee() const { return arithmetic_of(inputs) == Arithmetic::ieee; }

  [[nodiscard]] Real chain_from(Real sum, const Elements& a, const Elements& b) const {
    if (!is_ieee()) return chain(arithmetic_of(inputs), inputs.queries.dtype, a, b, static_cast<float>(sum));
    for (std::size_t k = 0; k < a.size(); ++k) {
      sum = std::fma(static_cast<Real>(a[k]), static_cast<Real>(b[k]), sum);
    }
    return sum;
  }

  void continue_chains(std::vector<Real>& sums, const WeightedHeads& terms) const {
    Elements factors(terms.heads.size());
    for (std::size_t column = 0; column < sums.size(); ++column) {
      for (std::size_t k = 0; k < factors.size(); ++k) {
        factors[k] = terms.heads[k] != nullptr ? (*terms.heads[k])[column] : 0;
      }
      sums[column] = chain_from(sums[column], terms.weights, factors);
    }
  }

  struct Score {
    Real t;
    Real h;
  };

  [[nodiscard]] Score score(Real dot, const Query& query, const VisibleKey& key) const {
    Real t = dot * s_over_unit;
    if (options.soft_cap != 0) {
      const Real e = Math::exp(-2 * std::abs(t));
      t = std::copysign((1 - e) * (1 / (1 + e)), t);
    }
    const Real h = t;
    if (options.bias) t = std::fma(static_cast<Real>(key.bias) - Real{query.shift}, one_over_unit, t);
    if (options.alibi_slopes) {
      const auto slope = static_cast<Real>(element(*options.alibi_slopes, query.at.head));
      t = std::fma(-(slope * one_over_unit), static_cast<Real>(key.distance), t);
    }
    return {t, h};
  }

  [[nodiscard]] Score chained_score(const KeyHead& head, const Query& query, const VisibleKey& key) const {
    return score(chain_from(0, query.elements, head.keys[key.number]), query, key);
  }

  [[nodiscard]] Real sink_exponent(const Query& query) const {
    return static_cast<Real>(element(*options.sinks, query.at.head)) * kLog2E;
  }

  [[nodiscard]] Real rounded_like_queries(double value) const {
    return static_cast<Real>(value_of(round_to(value, inputs.queries.dtype), inputs.queries.dtype));
  }

  static Real ieee_weight(Real x) { return x < kLeastExponent ? 0 : Math::exp(x * kLn2); }

  [[nodiscard]] Real weight(Real t, Real m, bool fused) const {
    if (is_ieee()) return ieee_weight(t * c - m);
    const Real x = fused ? std::fma(t, c, 12288 - m) - 12288 : ((t * c - m) + 12288) - 12288;
    // No 2^x on the grid lies so near a rounding boundary that a double could fall on its other side.
    return x < kLeastExponent ? 0 : rounded_like_queries(std::exp2(double{x}));
  }

  static void store(const HeadsView& view, HeadIndex at, std::int64_t column, Real value) {
    set_element(view, at, column, round_to(value, view.dtype));
  }

  static void store_scaled(const HeadsView& view, HeadIndex at, const std::vector<Real>& sums, Real factor) {
    for (std::int64_t column = 0; column < view.width; ++column) {
      store(view, at, column, std::fma(sums[column], factor, Real{0}));
    }
  }

  const AttentionInputs& inputs;
  const AttentionOptions& options;
  Real s_over_unit;
  Real one_over_unit;
  Real c;
};

template <class Real>
class OrderedAttentionModel {
 public:
  explicit OrderedAttentionModel(const AttentionInputs& inputs) : model_(inputs) {}

  void attend(const KeyHead& head, const Query& query, const HeadsView& out) const {
    const std::int64_t step_length =
        model_.is_ieee() || model_.inputs.keys.width > 128 || out.width > 128 ? 64 : 128;
    std::map<std::int64_t, Steps> segments;
    for (const VisibleKey& key : query.visible) {
      const std::int64_t length =
          key.place < kFirstLongSegmentPlace ? kShortSegmentLength : kLongSegmentLength;
      segments[key.place / length * length][key.place / step_length * step_length].push_back(key);
    }
    Partial total(out.width);
    for (const auto& [start, steps] : segments) fold(total, segment(head, query, steps));
    if (model_.options.sinks) {
      Partial sink(out.width);
      const Real y = model_.sink_exponent(query);
      sink.m = std::fmax(sink.m, std::ceil(y));
      sink.denominator = Model::ieee_weight(y - sink.m);
      fold(total, sink);
    }
    const bool is_empty = total.denominator == 0;
    const auto value_scale = static_cast<Real>(model_.options.value_scale);
    Model::store_scaled(out, query.at, total.sums, is_empty ? 0 : 1 / total.denominator * value_scale);
    if (const auto& logsumexp = model_.options.logsumexp) {
      Model::store(
          *logsumexp, query.at, 0,
          is_empty ? -INFINITY : std::fma(total.m, Model::kLn2, Model::Math::log(total.denominator)));
    }
  }

 private:
  using Model = ScoreModel<Real>;
  // By their first places.
  using Steps = std::map<std::int64_t, std::vector<VisibleKey>>;

  struct Partial {
    explicit Partial(std::int64_t width) : sums(width) {}

    Real m = std::numeric_limits<Real>::lowest();
    Real denominator = 0;
    std::vector<Real> sums;
  };

  static Real power(Real n) {
    return n >= Model::kLeastExponent ? std::ldexp(Real{1}, static_cast<int>(n)) : 0;
  }

  [[nodiscard]] Partial segment(const KeyHead& head, const Query& query, const Steps& steps) const {
    Partial result(model_.inputs.values.width);
    std::array<Real, 4> d{};
    for (const auto& [start, keys] : steps) {
      std::vector<Real> t;
      Real greatest = -INFINITY;
      for (const VisibleKey& key : keys) {
        greatest = std::fmax(greatest, t.emplace_back(model_.chained_score(head, query, key).t));
      }
      const Real m = std::fmax(result.m, std::ceil(model_.c * greatest));
      for (Real& sum : result.sums) sum *= power(result.m - m);
      for (Real& denominator : d) denominator *= power(result.m - m);
      result.m = m;

      std::vector<Real> weights(128);
      WeightedHeads terms;
      terms.pad_to(keys.front().place - start);
      for (std::size_t i = 0; i < keys.size(); ++i) {
        const Real weight = model_.weight(t[i], m, std::abs(m) < 0x1p22);
        weights[keys[i].place - start] = weight;
        terms.add(keys[i].is_kept ? weight : 0, head.values[keys[i].number]);
      }
      for (std::size_t p = 0; p < weights.size(); p += 2) d[p / 2 % 4] += weights[p] + weights[p + 1];
      model_.continue_chains(result.sums, terms);
    }
    result.denominator = (d[0] + d[1]) + (d[2] + d[3]);
    return result;
  }

  static void fold(Partial& total, const Partial& next) {
    const Real m = std::max(total.m, next.m);
    const auto take_in = [&](Real& of_total, Real of_next) {
      of_total = std::fma(of_next, power(next.m - m), of_total * power(total.m - m));
    };
    for (std::size_t column = 0; column < total.sums.size(); ++column) {
      take_in(total.sums[column], next.sums[column]);
    }
    take_in(total.denominator, next.denominator);
    total.m = m;
  }

  Model model_;
};

// A query, key or value of any-order attention.
struct RoundedHead {
  explicit RoundedHead(const Elements& elements) : n(elements.size()) {
    is_finite = std::ranges::all_of(elements, [](double value) { return std::isfinite(value); });
    if (!is_finite) return;
    for (const double value : elements) e = value == 0 ? e : std::max(e, std::ilogb(value));
    for (std::size_t i = 0; i < n.size(); ++i) {
      n[i] = std::min<std::int64_t>(std::llrint(std::ldexp(elements[i], 14 - e)), 32767);
    }
  }

  bool is_finite;
  int e = -112;
  std::vector<std::int64_t> n;
};

class AnyOrderModel {
 public:
  AnyOrderModel(const AttentionInputs& inputs, const KeyHead& head)
      : model_(inputs),
        keys_(head.keys.begin(), head.keys.end()),
        values_(head.values.begin(), head.values.end()) {}

  void attend(const Query& query, const HeadsView& out) const {
    std::vector<float> outputs(out.width, NAN);
    float logsumexp = NAN;
    if (const auto weights = weigh(query)) logsumexp = add_up(*weights, outputs);
    for (std::int64_t column = 0; column < out.width; ++column) {
      Model::store(out, query.at, column, outputs[column]);
    }
    if (model_.options.logsumexp) Model::store(*model_.options.logsumexp, query.at, 0, logsumexp);
  }

 private:
  using Model = ScoreModel<float>;

  struct Weight {
    [[nodiscard]] std::int64_t times_power(int exponent) const {
      return static_cast<std::int64_t>(std::floor(std::ldexp(w, exponent)));
    }

    double w;
    int i;
    const RoundedHead* value;  // null for the sink
  };

  // Nothing if the row is NaN.
  [[nodiscard]] std::optional<std::vector<Weight>> weigh(const Query& query) const {
    const RoundedHead rounded(query.elements);
    std::vector<std::pair<float, const RoundedHead*>> exponents;
    for (const VisibleKey& visible : query.visible) {
      const RoundedHead& key = keys_[visible.number];
      const RoundedHead& value = values_[visible.number];
      if (!rounded.is_finite || !key.is_finite || !value.is_finite) return std::nullopt;
      std::int64_t exact = 0;
      for (std::size_t i = 0; i < key.n.size(); ++i) exact += rounded.n[i] * key.n[i];
      const float dot =
          static_cast<float>(exact) * std::ldexp(1.0F, rounded.e - 14) * std::ldexp(1.0F, key.e - 14);
      exponents.emplace_back(model_.score(dot, query, visible).t * model_.c, &value);
    }
    if (model_.options.sinks) exponents.emplace_back(model_.sink_exponent(query), nullptr);

    std::vector<Weight> weights;
    for (const auto& [y, value] : exponents) {
      if (std::isnan(y) || y >= 0x1p22F) return std::nullopt;
      if (y <= -0x1p22F) continue;
      const double on_grid = std::nearbyint(1024.0 * y) / 1024;
      const double whole = std::floor(on_grid);
      weights.push_back({std::nearbyint(1024 * std::exp2(on_grid - whole)), static_cast<int>(whole), value});
    }
    return weights;
  }

  // Returns the log-sum-exp.
  float add_up(const std::vector<Weight>& weights, std::vector<float>& outputs) const {
    std::ranges::fill(outputs, 0);
    if (weights.empty()) return -INFINITY;
    const auto modulo = [](auto number, int divisor) { return (number % divisor + divisor) % divisor; };
    int c = -(1 << 23);
    int z = -(1 << 23);
    for (const Weight& weight : weights) {
      c = std::max(c, weight.i);
      if (weight.value != nullptr) z = std::max(z, weight.i + weight.value->e);
    }
    c -= modulo(c, 8);
    z -= modulo(z, 8);

    std::int64_t d = 0;
    std::vector<std::int64_t> numerators(outputs.size());
    for (const Weight& weight : weights) {
      d += weight.times_power(14 + weight.i - c);
      if (weight.value == nullptr) continue;
      const std::int64_t b = weight.times_power(14 + weight.i + weight.value->e - z);
      for (std::size_t column = 0; column < outputs.size(); ++column) {
        const std::int64_t n = weight.value->n[column];
        numerators[column] += (b * n - modulo(b, 256) * modulo(n, 256)) / 256;
      }
    }
    const double power = z - c - 6 < -766 ? 0 : std::ldexp(1.0, z - c - 6);
    const double r = model_.options.value_scale * power / static_cast<double>(d);
    for (std::size_t column = 0; column < outputs.size(); ++column) {
      outputs[column] = static_cast<float>(std::fma(static_cast<double>(numerators[column]), r, 0.0));
    }
    return std::fma(static_cast<float>(c), Model::kLn2, Model::Math::log(static_cast<float>(d) * 0x1p-24F));
  }

  Model model_;
  std::vector<RoundedHead> keys_;
  std::vector<RoundedHead> values_;
};

template <class Real>
class GradientModel {
 public:
  GradientModel(const AttentionInputs& inputs, const ConstHeadsView& out, const AttentionGradients& gradients)
      : model_(inputs),
        out_(out),
        gradients_(gradients),
        scale_(static_cast<Real>(inputs.scale())),
        value_scale_(static_cast<Real>(inputs.options.value_scale)) {}

  void differentiate(const KeyHead& head) const {
    std::vector of_keys(head.at.size(), std::vector<Real>(gradients_.keys.width));
    std::vector of_values(head.at.size(), std::vector<Real>(gradients_.values.width));
    for (const std::vector<Query>& queries : head.query_heads) {
      for (std::size_t next = 0; next < queries.size();) {
        const std::size_t first = next;
        std::vector<Shares> run;
        while (next < queries.size() &&
               queries[next].first_unmasked_key == queries[first].first_unmasked_key) {
          run.push_back(differentiate(head, queries[next++]));
        }
        for (std::size_t key = 0; key < head.at.size(); ++key) {
          WeightedHeads for_key;
          WeightedHeads for_value;
          for (std::size_t i = 0; i < run.size(); ++i) {
            for_key.add(run[i].d[key], queries[first + i].elements);
            for_value.add(run[i].p[key], run[i].of_out);
          }
          model_.continue_chains(of_keys[key], for_key);
          model_.continue_chains(of_values[key], for_value);
        }
      }
    }
    for (std::size_t key = 0; key < head.at.size(); ++key) {
      Model::store_scaled(gradients_.keys, head.at[key], of_keys[key], scale_);
      Model::store_scaled(gradients_.values, head.at[key], of_values[key], value_scale_);
    }
  }

 private:
  using Model = ScoreModel<Real>;

  // What one query gives to the gradients of each key and value.
  struct Shares {
    Elements of_out;
    Elements d;
    Elements p;
  };

  static Real delta_of(const Elements& of_out, const Elements& out) {
    Elements chains(32);
    for (std::size_t j = 0; j < out.size(); ++j) {
      chains[j % 32] = std::fma(static_cast<Real>(of_out[j]), static_cast<Real>(out[j]),
                                static_cast<Real>(chains[j % 32]));
    }
    constexpr DType kType = dtype_of<Real>();
    return static_cast<Real>(value_of(ordered_sum(chains, kType, kType), kType));
  }

  // Writes the gradients that belong to the query alone.
  [[nodiscard]] Shares differentiate(const KeyHead& head, const Query& query) const {
    Shares shares{head_elements(gradients_.out, query.at), Elements(head.at.size()),
                  Elements(head.at.size())};
    const Real delta = delta_of(shares.of_out, head_elements(out_, query.at));
    const auto logsumexp = static_cast<Real>(element(*model_.options.logsumexp, query.at, 0));
    const Real m = logsumexp == -INFINITY ? 0 : logsumexp * Model::kLog2E;
    if (gradients_.sinks) {
      const Real w = Model::ieee_weight(std::min<Real>(model_.sink_exponent(query) - m, 0));
      Model::store(*gradients_.sinks, query.at, 0, std::fma(-w, delta, Real{0}));
    }

    WeightedHeads terms;
    // A multiple of 16 places starts a block of either tensor core.
    if (!query.visible.empty()) terms.pad_to(query.visible.front().place % 16);
    for (const VisibleKey& key : query.visible) {
      const auto [t, h] = model_.chained_score(head, query, key);
      const Real p = model_.weight(t, m, true);
      const Real g = key.is_kept ? model_.chain_from(0, shares.of_out, head.values[key.number]) : 0;
      Real d = p * std::fma(g, value_scale_, -delta);
      if (gradients_.bias) Model::store(*gradients_.bias, query.at, key.number, d + Real{0});
      if (model_.options.soft_cap != 0) d *= std::fma(-h, h, Real{1});
      if (!model_.is_ieee()) d = model_.rounded_like_queries(d);
      terms.add(d, head.keys[key.number]);
      shares.d[key.number] = d;
      shares.p[key.number] = key.is_kept ? p : 0;
    }
    std::vector<Real> sums(gradients_.queries.width);
    model_.continue_chains(sums, terms);
    Model::store_scaled(gradients_.queries, query.at, sums, scale_);
    return shares;
  }

  Model model_;
  ConstHeadsView out_;
  AttentionGradients gradients_;
  Real scale_;
  Real value_scale_;
};

// The nearest of all finite e4m3 numbers, or the even one of two.
std::uint64_t nearest_e4m3(double value) {
  if (std::isnan(value)) return 0x7F;
  const auto distance = [magnitude = std::min(std::abs(value), 448.0)](std::uint64_t code) {
    return std::pair(std::abs(value_of(code, DType::e4m3) - magnitude), code % 2);
  };
  std::uint64_t best = 0;
  for (std::uint64_t code = 1; code < 0x7F; ++code) best = distance(code) < distance(best) ? code : best;
  return best | (std::signbit(value) ? 0x80 : 0);
}

}  // namespace

Arithmetic arithmetic_of(const AttentionInputs& inputs) {
  return inputs.options.arithmetic.value_or(size_of(inputs.queries.dtype) == 2 ? Arithmetic::hopper
                                                                               : Arithmetic::ieee);
}

void attention(const AttentionInputs& inputs, const HeadsView& out) {
  for_each_key_head(inputs, [&](const KeyHead& head) {
    const auto for_each_query = [&](const auto& attend) {
      for (const std::vector<Query>& queries : head.query_heads) std::ranges::for_each(queries, attend);
    };
    if (inputs.options.any_order) {
      const AnyOrderModel model(inputs, head);
      for_each_query([&](const Query& query) { model.attend(query, out); });
    } else if (inputs.queries.dtype == DType::f64) {
      for_each_query(
          [&](const Query& query) { OrderedAttentionModel<double>(inputs).attend(head, query, out); });
    } else {
      for_each_query(
          [&](const Query& query) { OrderedAttentionModel<float>(inputs).attend(head, query, out); });
    }
  });
}

void attention_backward(const AttentionInputs& inputs, const ConstHeadsView& out,
                        const AttentionGradients& gradients) {
  for_each_key_head(inputs, [&](const KeyHead& head) {
    if (inputs.queries.dtype == DType::f64) {
      GradientModel<double>(inputs, out, gradients).differentiate(head);
    } else {
      GradientModel<float>(inputs, out, gradients).differentiate(head);
    }
  });
}

void write_cache(const ConstHeadsView& source, const HeadsView& cache, const ConstVectorView& slots,
                 double scale) {
  for (std::int64_t token = 0; token < slots.size; ++token) {
    const auto slot = static_cast<std::int64_t>(element(slots, token));
    if (slot < 0 || slot >= cache.batch * cache.tokens) continue;
    for (std::int64_t head = 0; head < source.heads; ++head) {
      for (std::int64_t column = 0; column < source.width; ++column) {
        const double given = element(source, {token / source.tokens, token % source.tokens, head}, column);
        const double value =
            cache.dtype == DType::f64 ? given / scale : static_cast<float>(given) / static_cast<float>(scale);
        set_element(cache, {slot / cache.tokens, slot % cache.tokens, head}, column,
                    cache.dtype == DType::e4m3 ? nearest_e4m3(value) : round_to(value, cache.dtype));
      }
    }
  }
}

}  // namespace repro::reference
