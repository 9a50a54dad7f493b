#include "reference/selection_model.hpp"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <map>
#include <numeric>

#include "reference/elementary_model.hpp"
#include "reference/formats.hpp"

namespace repro::reference {
namespace {

template <class Void>
BasicMatrixView<Void> as_column(const BasicVectorView<Void>& vector) {
  return {vector.data, vector.dtype, vector.size, 1, vector.stride, 1};
}

template <class Void>
BasicMatrixView<Void> as_column(const BasicIndexView<Void>& view) {
  return {view.data, view.type == IndexType::i32 ? DType::i32 : DType::f64, view.size, 1, view.stride, 1};
}

std::int64_t load_index(const ConstIndexView& view, std::int64_t place) {
  const std::uint64_t bits = element_bits(as_column(view), place, 0);
  return view.type == IndexType::i32 ? static_cast<std::int32_t>(bits) : static_cast<std::int64_t>(bits);
}

void set_rounded(const MatrixView& view, std::int64_t row, std::int64_t col, double value) {
  set_element(view, row, col, round_to(value, view.dtype));
}

// The working type.
struct Working {
  Working(DType input, DType output) : is_wide(input == DType::f64 || output == DType::f64) {}

  // For one operation on values of f32, rounding twice gives what rounding once does.
  [[nodiscard]] double round(double value) const { return is_wide ? value : static_cast<float>(value); }

  // Entry i is the tree's sum of the terms up to i. Those of the upper half take the whole lower half's.
  [[nodiscard]] std::vector<double> prefixes(std::span<const double> terms) const {
    if (terms.size() < 2) return {terms.begin(), terms.end()};
    const std::size_t half = std::bit_ceil(terms.size()) / 2;
    std::vector<double> all = prefixes(terms.first(half));
    for (const double upper : prefixes(terms.subspan(half))) all.push_back(round(all[half - 1] + upper));
    return all;
  }

  [[nodiscard]] double sum(std::span<const double> terms) const {
    if (terms.size() < 2) return terms.empty() ? 0 : terms[0] + 0;
    const std::size_t half = std::bit_ceil(terms.size()) / 2;
    return round(sum(terms.first(half)) + sum(terms.subspan(half)));
  }

  bool is_wide;
};

std::vector<int> ranked_columns(const std::vector<double>& row, SortOrder order) {
  const auto is_less = [&](int left, int right) {
    return std::isnan(row[right]) ? !std::isnan(row[left]) : row[left] < row[right];
  };
  std::vector<int> columns(row.size());
  std::iota(columns.begin(), columns.end(), 0);
  std::ranges::stable_sort(columns, [&](int earlier, int later) {
    return order == SortOrder::ascending ? is_less(earlier, later) : is_less(later, earlier);
  });
  return columns;
}

struct ModelRequest {
  float temperature;
  std::int64_t top_k;
  float top_p;
  float min_p;
  std::uint64_t random;
};

// The token and its logprob.
std::pair<int, float> draw_token(const std::vector<double>& logits, const ModelRequest& request) {
  using Functions = ElementaryModel<float>;
  __extension__ using Wide = unsigned __int128;
  const std::vector<int> order = ranked_columns(logits, SortOrder::descending);
  const float greatest = static_cast<float>(logits[order[0]]) + 0;
  if (!std::isfinite(greatest)) return {order[0], NAN};
  if (!(request.temperature > 0)) return {order[0], 0};

  const float scale = std::min(1 / request.temperature, FLT_MAX);
  std::vector<float> exponents;
  std::vector<std::uint64_t> totals;
  for (const int col : order) {
    const float exponent = (static_cast<float>(logits[col]) + 0 - greatest) * scale;
    if (!(exponent >= -28)) break;
    exponents.push_back(exponent);
    totals.push_back((totals.empty() ? 0 : totals.back()) +
                     static_cast<std::uint64_t>(std::ldexp(Functions::exp(exponent), 40)));
  }
  if (request.top_k > 0 && request.top_k < std::ssize(totals)) totals.resize(request.top_k);
  if (request.top_p < 1) {
    const auto fraction = static_cast<std::uint64_t>(std::ldexp(std::max(request.top_p, 0.0F), 64));
    const Wide share = Wide{totals.back()} * fraction >> 64;
    while (totals.size() > 1 && totals[totals.size() - 2] >= share) totals.pop_back();
  }
  if (request.min_p > 0x1p-40F) {
    const float floor = Functions::log(std::min(request.min_p, 1.0F));
    while (exponents[totals.size() - 1] < floor) totals.pop_back();
  }
  const auto point = static_cast<std::uint64_t>(Wide{totals.back()} * request.random >> 64);
  const auto rank = std::ranges::upper_bound(totals, point) - totals.begin();
  return {order[rank], exponents[rank] - Functions::log(std::ldexp(static_cast<float>(totals.back()), -40))};
}

double sum_as_integers(const std::vector<double>& terms) {
  double greatest = 0;
  double special = 0;
  std::uint64_t nonzero = 0;
  for (const double term : terms) {
    greatest = std::max(greatest, std::abs(term));
    if (!std::isfinite(term)) special += term;
    if (term != 0) ++nonzero;
  }
  if (special != 0 || nonzero == 0) return special;
  const int unit = std::max(std::ilogb(greatest), -1022) + std::countr_zero(std::bit_ceil(nonzero)) - 62;
  std::int64_t units = 0;
  for (const double term : terms) units += static_cast<std::int64_t>(std::ldexp(term, -unit));
  return std::ldexp(static_cast<double>(units), unit);
}

}  // namespace

void model_prefix_sum(const ConstMatrixView& x, const MatrixView& out) {
  for (std::int64_t row = 0; row < x.rows; ++row) {
    const std::vector<double> sums = Working(x.dtype, out.dtype).prefixes(row_values(x, row));
    for (std::int64_t col = 0; col < x.cols; ++col) set_rounded(out, row, col, sums[col] + 0);
  }
}

void model_variance(const ConstMatrixView& x, const VectorView& out, const VarianceOptions& options) {
  const Working working(x.dtype, out.dtype);
  const auto length = static_cast<double>(x.cols);
  for (std::int64_t row = 0; row < x.rows; ++row) {
    std::vector<double> terms = row_values(x, row);
    const double mean = working.round(working.sum(terms) / working.round(length));
    for (double& term : terms) term = working.round(working.round(term - mean) * working.round(term - mean));
    const double variance =
        working.round(working.sum(terms) / working.round(std::max(length - options.correction, 0.0)));
    set_rounded(as_column(out), row, 0, options.root ? working.round(std::sqrt(variance)) : variance);
    if (options.mean) set_rounded(as_column(*options.mean), row, 0, mean);
  }
}

void model_vector_norm(VectorNorm norm, const ConstMatrixView& x, const VectorView& out) {
  const Working working(x.dtype, out.dtype);
  for (std::int64_t row = 0; row < x.rows; ++row) {
    std::vector<double> terms = row_values(x, row);
    for (double& term : terms) term = norm == VectorNorm::l2 ? working.round(term * term) : std::abs(term);
    double result = working.sum(terms);
    if (norm == VectorNorm::l2) result = working.round(std::sqrt(result));
    if (norm == VectorNorm::max && result > 0) result = std::ranges::max(terms);
    set_rounded(as_column(out), row, 0, result);
  }
}

void model_top_k(const ConstMatrixView& x, const MatrixView& values, const IndexView& columns,
                 SortOrder order) {
  for (std::int64_t row = 0; row < x.rows; ++row) {
    const std::vector<int> ranked = ranked_columns(row_values(x, row), order);
    for (std::int64_t rank = 0; rank < values.cols; ++rank) {
      set_element(values, row, rank, element_bits(x, row, ranked[rank]));
      set_element(as_column(columns), row * values.cols + rank, 0, ranked[rank]);
    }
  }
}

std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter, std::array<std::uint32_t, 2> key) {
  const auto high = [](std::uint64_t left, std::uint64_t right) {
    return static_cast<std::uint32_t>(left * right >> 32);
  };
  for (int round = 0; round < 10; ++round) {
    counter = {high(0xCD9E8D57, counter[2]) ^ counter[1] ^ key[0], 0xCD9E8D57 * counter[2],
               high(0xD2511F53, counter[0]) ^ counter[3] ^ key[1], 0xD2511F53 * counter[0]};
    key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
  }
  return counter;
}

void model_sample(const ConstMatrixView& logits, const ConstIndexView& seeds, const ConstIndexView& positions,
                  const IndexView& tokens, const SamplingOptions& options) {
  for (std::int64_t row = 0; row < logits.rows; ++row) {
    const auto setting = [row](const std::optional<ConstVectorView>& each, double common) {
      return static_cast<float>(each ? element(as_column(*each), row, 0) : common);
    };
    const auto word = [row](const ConstIndexView& view, int which) {
      return static_cast<std::uint32_t>(load_index(view, row) >> 32 * which);
    };
    const auto words =
        philox({word(positions, 0), word(positions, 1), 0, 0}, {word(seeds, 0), word(seeds, 1)});
    const auto [token, logprob] =
        draw_token(row_values(logits, row),
                   {setting(options.temperatures, options.temperature),
                    options.top_ks ? load_index(*options.top_ks, row) : options.top_k,
                    setting(options.top_ps, options.top_p), setting(options.min_ps, options.min_p),
                    std::uint64_t{words[0]} << 32 | words[1]});
    set_element(as_column(tokens), row, 0, token);
    if (options.logprobs) set_rounded(as_column(*options.logprobs), row, 0, logprob);
  }
}

void model_scatter_add(const ConstMatrixView& source, const ConstIndexView& indices, const MatrixView& out) {
  std::map<std::int64_t, std::vector<std::int64_t>> sources_of;
  for (std::int64_t i = 0; i < indices.size; ++i) sources_of[load_index(indices, i)].push_back(i);
  for (const auto& [row, sources] : sources_of) {
    for (std::int64_t col = 0; row >= 0 && row < out.rows && col < out.cols; ++col) {
      std::vector<double> terms{element(out, row, col)};
      for (const std::int64_t i : sources) terms.push_back(element(source, i, col));
      set_rounded(out, row, col, sum_as_integers(terms));
    }
  }
}

void model_sort_by_expert(const ConstIndexView& experts, const ExpertRouting& routing) {
  const std::int64_t count = routing.group_ends.size;
  std::int64_t place = 0;
  for (std::int64_t group = 0; group <= count; ++group) {
    for (std::int64_t slot = 0; slot < experts.size; ++slot) {
      const std::int64_t expert = load_index(experts, slot);
      if ((expert >= 0 && expert < count ? expert : count) != group) continue;
      const std::int64_t token = slot / routing.rows.cols;
      set_element(routing.rows, token, slot % routing.rows.cols, group < count ? place : -1);
      set_element(as_column(routing.tokens), place++, 0, token);
    }
    if (group < count) set_element(as_column(routing.group_ends), group, 0, place);
  }
}

}  // namespace repro::reference
