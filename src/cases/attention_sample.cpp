#include "src/cases/attention_sample.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/arith/float_environment.hpp"
#include "kernels/arith/host_device.hpp"

namespace repro::cases {
namespace {

using support::bits_of;
using support::RandomValues;

// Packed sequences lie between so many tokens of none.
constexpr std::int64_t kLooseTokens = 3;

// A random number that depends on these alone, from 0 to 2^31.
std::int64_t scrambled(std::uint64_t state, const auto... numbers) {
  for (const auto number : {static_cast<std::uint64_t>(numbers)...}) {
    state = (state + number + 1) * 0x9E3779B97F4A7C15;
    state ^= state >> 29;
  }
  return static_cast<std::int64_t>(state * 0xBF58476D1CE4E5B9 >> 33);
}

HostMatrix row_of(DType dtype, std::int64_t size, Storage storage, const auto& entry) {
  HostMatrix row(dtype, 1, size, storage);
  for (std::int64_t i = 0; i < size; ++i) row.set(0, i, static_cast<double>(entry(i)));
  return row;
}

double hiding_number(Hiding hiding, DType dtype) {
  if (hiding == Hiding::minus_infinity) return -HUGE_VAL;
  if (hiding == Hiding::minus_10000) return -10000;
  return dtype == DType::f16 ? -65504 : dtype == DType::bf16 ? -0x1.fep127 : -0x1.fffffep127;
}

class AttentionBuilder {
 public:
  explicit AttentionBuilder(AttentionSample& sample)
      : sample_(sample), spec_(sample.spec), count_(std::ssize(spec_.sequences)) {
    for (const SequenceSize& size : spec_.sequences) most_keys_ = std::max(most_keys_, size.keys);
  }

  void build() {
    lay_out_queries();
    lay_out_keys();
    for (std::int64_t sequence = 0; sequence < count_; ++sequence) fill_sequence(sequence);
    fill_scores();
    fill_arrays();
    for (std::int64_t sequence = 0; sequence < count_; ++sequence) plant_oddity(sequence);
    give_up_pages();
    lay_out_results();
  }

 private:
  [[nodiscard]] HostMatrix integers(std::int64_t size, const auto& entry) const {
    return row_of(DType::i32, size, spec_.scores.storage, entry);
  }

  // Returns the number of tokens.
  std::int64_t pack(std::optional<HostMatrix>& starts, std::int64_t SequenceSize::* length,
                    std::int64_t spare) const {
    std::int64_t end = kLooseTokens;
    starts = integers(count_ + 1, [&](std::int64_t i) {
      return end += i == 0 ? 0 : spec_.sequences[i - 1].*length + spare;
    });
    return end + kLooseTokens;
  }

  [[nodiscard]] bool all_have(std::int64_t SequenceSize::* length, std::int64_t wanted) const {
    return std::ranges::count(spec_.sequences, wanted, length) == count_;
  }

  void lay_out_queries() {
    std::int64_t tokens = count_ == 0 ? 0 : spec_.sequences[0].queries;
    const bool packed = spec_.packed_queries || !all_have(&SequenceSize::queries, tokens);
    if (packed) tokens = pack(sample_.query_starts, &SequenceSize::queries, 0);
    const std::int64_t batch = packed ? 1 : count_;
    sample_.queries = {spec_.input, {batch, tokens, spec_.heads(), spec_.key_width}, spec_.queries};
    if (spec_.pass == AttentionPass::backward) {
      sample_.gradient_of_out = {
          spec_.input, {batch, tokens, spec_.heads(), spec_.value_width}, spec_.queries};
    }
  }

  // Returns the number of pages. The first and the last, which a GPU takes for any that is out of range,
  // are in no table.
  std::int64_t deal_pages() {
    std::int64_t used = 0;
    for (const SequenceSize& size : spec_.sequences) used += arith::ceil_div(size.keys, spec_.page_size);
    std::vector<std::int64_t> pages = support::random_order(used, spec_.seed);
    HostMatrix& table = sample_.page_table.emplace(
        DType::i32, count_, arith::ceil_div(most_keys_ + spec_.spare_keys, spec_.page_size),
        spec_.scores.storage);
    for (std::int64_t sequence = 0; sequence < count_; ++sequence) {
      for (std::int64_t page = 0; page * spec_.page_size < spec_.sequences[sequence].keys; ++page) {
        table.set_bits(sequence, page, 1 + pages.back());
        pages.pop_back();
      }
    }
    return used + 2;
  }

  void lay_out_keys() {
    std::int64_t batch = count_;
    std::int64_t tokens = most_keys_ + spec_.spare_keys;
    bool has_lengths = !all_have(&SequenceSize::keys, tokens);
    // A width of 1 would serve any number of keys.
    score_width_ = spec_.key_layout == KeyLayout::dense ? tokens : std::max<std::int64_t>(most_keys_, 2);
    if (spec_.key_layout == KeyLayout::packed) {
      batch = 1;
      tokens = pack(sample_.key_starts, &SequenceSize::keys, spec_.spare_keys);
      has_lengths = spec_.spare_keys != 0;
    } else if (spec_.key_layout == KeyLayout::paged) {
      batch = deal_pages();
      tokens = spec_.page_size;
      has_lengths = has_lengths || most_keys_ % tokens != 0 || most_keys_ < 2;
    }
    if (has_lengths) {
      sample_.key_lengths = integers(count_, [&](std::int64_t i) { return spec_.sequences[i].keys; });
    }
    const DType key_type = spec_.key_type.value_or(spec_.input);
    sample_.keys = {key_type, {batch, tokens, spec_.key_heads, spec_.key_width}, spec_.cache};
    sample_.values = {spec_.value_type.value_or(key_type),
                      {batch, tokens, spec_.key_heads, spec_.value_width},
                      spec_.cache};
  }

  void fill_sequence(std::int64_t sequence) {
    int stream = 0;
    const auto fill = [&](HostHeads& heads, Values values, bool of_keys) {
      RandomValues random(values, heads.shape().dtype, scrambled(spec_.seed, sequence, stream++));
      const SequenceSize& size = spec_.sequences[sequence];
      for (std::int64_t i = 0; i < (of_keys ? size.keys : size.queries); ++i) {
        heads.set_token(of_keys ? sample_.key_index(sequence, i) : sample_.query_index(sequence, i),
                        [&](std::int64_t, std::int64_t) { return random.next(); });
      }
    };
    if (spec_.oddity == Oddity::weight_grid) return;
    fill(sample_.queries, spec_.scored, false);
    fill(sample_.keys, spec_.scored, true);
    fill(sample_.values, spec_.summed, true);
    fill(sample_.gradient_of_out, spec_.summed, false);
  }

  [[nodiscard]] bool pattern_hides(std::int64_t sequence, std::int64_t head, std::int64_t own,
                                   std::int64_t key) const {
    const std::int64_t keys = spec_.sequences[sequence].keys;
    const auto draw = [&](auto... numbers) { return scrambled(spec_.seed, sequence, head, numbers...); };
    const std::int64_t stretch = 1 + draw(0) % (keys + 1) * 7 / 8;
    const auto is_in_gap = [&] { return draw(1, key / 37) % 4 == 0 || draw(2, key) % 16 == 0; };
    const auto document = [&](std::int64_t number) { return (keys - 1 - number) / (stretch / 4 + 1); };
    if (spec_.causal_mask && key > own) return true;
    switch (spec_.mask) {
      case MaskPattern::none: return false;
      case MaskPattern::left_padding: return key < stretch;
      case MaskPattern::right_padding: return key >= keys - stretch;
      case MaskPattern::packing: return document(key) != document(own);
      case MaskPattern::gaps: return is_in_gap();
      case MaskPattern::holes: return is_in_gap() || draw(3, own, key) % 8 == 0 || draw(4, own) % 12 == 0;
      case MaskPattern::sliding: break;
    }
    return std::abs(own - key) >= stretch;
  }

  [[nodiscard]] std::int64_t score_row(const HostHeads& scores, std::int64_t sequence, std::int64_t query,
                                       std::int64_t head) const {
    const TokenIndex at = sample_.query_index(sequence, query);
    const HeadsView& shape = scores.shape();
    return scores.row({at.batch % shape.batch, at.token % shape.tokens}, head % shape.heads);
  }

  // A row that several queries share is that of the last of them.
  void fill_scores() {
    const HeadsView& queries = sample_.queries.shape();
    const std::array shape{spec_.axes == ScoreAxes::tokens ? 1 : queries.batch,
                           spec_.axes == ScoreAxes::entries ? 1 : queries.tokens,
                           spec_.axes == ScoreAxes::all ? queries.heads : 1, score_width_};
    const auto fill = [&](std::optional<HostHeads>& scores, DType dtype, const auto& bits) {
      scores.emplace(dtype, shape, spec_.scores);
      scores->matrix.fill(0);
      for (std::int64_t sequence = 0; sequence < count_; ++sequence) {
        const SequenceSize& size = spec_.sequences[sequence];
        for (std::int64_t line = 0; line < size.queries * shape[2]; ++line) {
          const std::int64_t query = line / shape[2];
          const std::int64_t head = line % shape[2];
          const std::int64_t row = score_row(*scores, sequence, query, head);
          for (std::int64_t key = 0; key < size.keys; ++key) {
            scores->matrix.set_bits(row, key,
                                    bits(pattern_hides(sequence, head, spec_.own_key(size, query), key)));
          }
        }
      }
    };
    std::int64_t draws = 0;
    // Any flag but 0 is true.
    const auto flag = [&](bool is_set) { return is_set ? 1 << scrambled(spec_.seed, draws++) % 8 : 0; };
    if (spec_.is_masked() && spec_.hiding == Hiding::flag) {
      fill(sample_.mask, DType::i8, [&](bool hidden) { return flag(!hidden); });
    }
    if (spec_.has_bias()) {
      RandomValues random(Values::fine_normal, spec_.bias_type, spec_.seed);
      const std::uint64_t hiding = bits_of(hiding_number(spec_.hiding, spec_.bias_type), spec_.bias_type);
      fill(sample_.bias, spec_.bias_type, [&](bool hidden) {
        return hidden && spec_.hiding != Hiding::flag ? hiding : spec_.random_bias ? random.next() : 0;
      });
    }
    if (spec_.dropout) {
      fill(sample_.kept, DType::i8, [&](bool) { return flag(scrambled(spec_.seed, draws++) % 4 != 0); });
    }
  }

  void fill_arrays() {
    const auto per_head = [&](const auto& entry) {
      return row_of(spec_.bias_type, spec_.heads(), spec_.scores.storage, [&](std::int64_t head) {
        return entry(static_cast<double>(scrambled(spec_.seed, head) % 4096) / 4096, static_cast<int>(head));
      });
    };
    if (spec_.alibi) {
      sample_.alibi_slopes =
          per_head([](double part, int head) { return std::ldexp(1 + part, -2 - head * 5 % 9); });
    }
    if (spec_.sinks) sample_.sinks = per_head([](double part, int) { return 14 * part - 4; });
    if (spec_.dropped_keys != 0) {
      sample_.dropped_keys = integers(count_, [&](std::int64_t i) { return spec_.dropped_keys + 77 * i; });
    }
  }

  [[nodiscard]] bool is_hidden_from_all(std::int64_t sequence, std::int64_t key) const {
    const HostHeads& scores = sample_.mask ? *sample_.mask : *sample_.bias;
    const std::uint64_t hiding =
        sample_.mask ? 0 : bits_of(hiding_number(spec_.hiding, spec_.bias_type), spec_.bias_type);
    for (std::int64_t query = 0; query < spec_.sequences[sequence].queries; ++query) {
      for (std::int64_t head = 0; head < scores.shape().heads; ++head) {
        if (scores.matrix.bits(score_row(scores, sequence, query, head), key) != hiding) return false;
      }
    }
    return true;
  }

  // By turns NaN in the key, and an infinity or NaN in a few columns of the value.
  void spoil(std::int64_t sequence, std::int64_t key, std::int64_t turn) {
    if (key < 0 || key >= spec_.sequences[sequence].keys) return;
    HostHeads& heads = turn % 3 == 0 ? sample_.keys : sample_.values;
    for (std::int64_t head = 0; head < spec_.key_heads; ++head) {
      for (std::int64_t column = turn % 3; column < heads.shape().width; column += 5) {
        heads.matrix.set(heads.row(sample_.key_index(sequence, key), head), column,
                         turn % 3 == 2 ? -HUGE_VAL : std::nan(""));
      }
    }
  }

  // The key 0 scores 0 and has no value. The key 1 scores the sum of a query's elements, and its value is 1.
  void plant_grid(std::int64_t sequence) {
    const std::int64_t queries = spec_.sequences[sequence].queries;
    for (std::int64_t query = 0; query < queries; ++query) {
      sample_.queries.set_token(
          sample_.query_index(sequence, query), [&](std::int64_t head, std::int64_t column) {
            const std::int64_t point = (sequence * queries + query) * spec_.heads() + head;
            const std::int64_t part = column < 4 ? point & 31 << 5 * column : 0;
            return bits_of(static_cast<double>(part) / -1024, spec_.input);
          });
    }
    for (const int key : {0, 1}) {
      for (HostHeads* heads : {&sample_.keys, &sample_.values}) {
        heads->set_token(sample_.key_index(sequence, key),
                         [&](std::int64_t, std::int64_t) { return bits_of(key, heads->shape().dtype); });
      }
    }
  }

  void plant_oddity(std::int64_t sequence) {
    const std::int64_t keys = spec_.sequences[sequence].keys;
    switch (spec_.oddity) {
      case Oddity::none: break;
      case Oddity::nan_in_masked_keys:
        for (std::int64_t key = 0; key < keys && spec_.is_masked(); ++key) {
          if (is_hidden_from_all(sequence, key)) spoil(sequence, key, key);
        }
        break;
      case Oddity::nan_in_late_keys:
        for (const int turn : {0, 1, 2}) {
          spoil(sequence, keys - 1 - turn, turn);
          if (spec_.window != 0) spoil(sequence, turn, turn);
        }
        break;
      case Oddity::infinite_scores:
        for (std::int64_t key = 0; key < keys && spec_.key_width > 0; key += keys / 3 + 1) {
          sample_.keys.matrix.set(sample_.keys.row(sample_.key_index(sequence, key), 0), 0, INFINITY);
        }
        break;
      case Oddity::weight_grid: plant_grid(sequence);
    }
  }

  // As the cache of a window does with those that no query sees.
  void give_up_pages() {
    if (!sample_.page_table || spec_.window == 0 || sample_.mask || sample_.bias) return;
    for (std::int64_t sequence = 0; sequence < count_; ++sequence) {
      const std::int64_t unseen = spec_.own_key(spec_.sequences[sequence], 0) - spec_.window + 1;
      for (std::int64_t page = 0; page < unseen / spec_.page_size; ++page) {
        sample_.page_table->set(sequence, page, -1);
      }
    }
  }

  void lay_out_results() {
    const DType working = spec_.working_type();
    const DType output = spec_.narrow_outputs ? spec_.input : working;
    const auto add = [&](AttentionResult result, DType dtype, const HostHeads& like, std::int64_t width) {
      const HeadsView& shape = like.shape();
      sample_.blank[result] = {dtype, {shape.batch, shape.tokens, shape.heads, width}, spec_.outputs};
    };
    const bool backward = spec_.pass == AttentionPass::backward;
    add(kOut, output, sample_.queries, spec_.value_width);
    if (spec_.logsumexp || backward) add(kLogsumexp, working, sample_.queries, 1);
    if (!backward) return;
    add(kOfQueries, output, sample_.queries, spec_.key_width);
    add(kOfKeys, output, sample_.keys, spec_.key_width);
    add(kOfValues, output, sample_.keys, spec_.value_width);
    if (spec_.random_bias) add(kOfBias, working, sample_.queries, score_width_);
    if (spec_.sinks) add(kOfSinks, working, sample_.queries, 1);
  }

  AttentionSample& sample_;
  const AttentionSpec& spec_;
  std::int64_t count_;
  std::int64_t most_keys_ = 0;
  std::int64_t score_width_ = 0;
};

TokenIndex index_by_starts(const std::optional<HostMatrix>& starts, std::int64_t sequence,
                           std::int64_t token) {
  if (!starts) return {sequence, token};
  return {0, static_cast<std::int64_t>(starts->bits(0, sequence)) + token};
}

}  // namespace

Outputs outputs_of(const AttentionResults& results) {
  Outputs outputs;
  for (const HostHeads& result : results) outputs.push_back(result.matrix);
  return outputs;
}

AttentionSample::AttentionSample(AttentionSpec description) : spec(std::move(description)) {
  const cpu::DefaultFloatEnvironment environment;
  AttentionBuilder(*this).build();
}

TokenIndex AttentionSample::query_index(std::int64_t sequence, std::int64_t query) const {
  return index_by_starts(query_starts, sequence, query);
}

TokenIndex AttentionSample::key_index(std::int64_t sequence, std::int64_t key) const {
  if (!page_table) return index_by_starts(key_starts, sequence, key);
  return {static_cast<std::int32_t>(page_table->bits(sequence, key / spec.page_size)), key % spec.page_size};
}

AttentionResults AttentionSample::run(const Context& context, Device device) const {
  const PlacedAttention placed(*this, device);
  placed.call(context);
  return placed.read();
}

PlacedAttention::PlacedAttention(const AttentionSample& sample, Device device) : sample_(sample) {
  const auto matrix = [&](const HostMatrix& host) { return placed_.emplace_back(host, device).view(); };
  const auto heads = [&](const HostHeads& host) { return host.view_in(matrix(host.matrix)); };
  const auto scores = [&](const std::optional<HostHeads>& host) {
    return host ? std::optional<ConstScoresView>(heads(*host)) : std::nullopt;
  };
  const auto row = [&](const std::optional<HostMatrix>& host) {
    return host ? std::optional<ConstVectorView>(support::first_row(matrix(*host))) : std::nullopt;
  };
  std::array<HeadsView, kOfSinks + 1> results;
  std::ranges::transform(sample.blank, results.begin(), heads);
  const AttentionSpec& spec = sample.spec;
  queries = heads(sample.queries);
  keys = heads(sample.keys);
  values = heads(sample.values);
  out = results[kOut];
  gradients = {heads(sample.gradient_of_out), results[kOfQueries], results[kOfKeys], results[kOfValues]};
  if (spec.random_bias) gradients.bias = results[kOfBias];
  if (spec.sinks) gradients.sinks = results[kOfSinks];
  options = {.scale = spec.scale,
             .causal = spec.causal,
             .alignment = spec.alignment,
             .window = spec.window,
             .soft_cap = spec.soft_cap,
             .sequences = {.query_starts = row(sample.query_starts),
                           .key_starts = row(sample.key_starts),
                           .key_lengths = row(sample.key_lengths),
                           .dropped_keys = row(sample.dropped_keys)},
             .mask = scores(sample.mask),
             .bias = scores(sample.bias),
             .alibi_slopes = row(sample.alibi_slopes),
             .sinks = row(sample.sinks),
             .kept = scores(sample.kept),
             .key_scale = spec.key_scale,
             .value_scale = spec.value_scale,
             .arithmetic = spec.arithmetic,
             .any_order = spec.pass == AttentionPass::any_order};
  if (sample.page_table) options.sequences.page_table = matrix(*sample.page_table);
  if (results[kLogsumexp].width != 0) options.logsumexp = results[kLogsumexp];
}

void PlacedAttention::call_forward(const Context& context) const {
  attention(context, queries, keys, values, out, options);
}

void PlacedAttention::call_backward(const Context& context) const {
  attention_backward(context, queries, keys, values, out, gradients, options);
}

void PlacedAttention::call(const Context& context) const {
  call_forward(context);
  if (sample_.spec.pass == AttentionPass::backward) call_backward(context);
}

AttentionResults PlacedAttention::read() const {
  AttentionResults results = sample_.blank;
  for (std::size_t i = 0; i < results.size(); ++i) results[i].matrix = placed_[i].read();
  return results;
}

void PlacedAttention::reset() {
  for (PlacedMatrix& matrix : placed_) matrix.reset();
}

}  // namespace repro::cases
