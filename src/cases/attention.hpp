// A seeded call of attention: its description. attention_sample.hpp has its inputs.
#pragma once

#include <optional>
#include <string>

#include "src/cases/case.hpp"
#include "src/support/host_heads.hpp"

namespace repro::cases {

using support::HeadsLayout;
using support::HostHeads;

// The backward pass follows an ordered one.
enum class AttentionPass : std::uint8_t { ordered, any_order, backward };

struct SequenceSize {
  std::int64_t queries;
  std::int64_t keys;

  bool operator==(const SequenceSize&) const = default;
};

enum class KeyLayout : std::uint8_t { dense, packed, paged };

enum class MaskPattern : std::uint8_t {
  none,
  left_padding,
  right_padding,
  packing,  // a query sees only the keys of its own document
  gaps,     // stretches of keys that no query sees
  holes,    // those, single keys for each query, and a few whole rows
  sliding,  // a window, which the call does not declare
};

// What hides a key: the mask, or such a number in the bias.
enum class Hiding : std::uint8_t { flag, minus_infinity, lowest, minus_10000 };

// The axes along which the mask, the bias and `kept` vary. The others have the size 1.
enum class ScoreAxes : std::uint8_t {
  rows,     // all but the heads
  all,      // the heads too
  entries,  // one row for each entry of the batch
  tokens,   // all entries share their rows
};

// What is planted in the queries, keys and values.
enum class Oddity : std::uint8_t {
  none,
  nan_in_masked_keys,  // NaN and infinities, in the keys and values that the mask hides from every query
  nan_in_late_keys,    // the same in a sequence's last three, and with a window in its first
  infinite_scores,     // of either sign, by the query
  // With two keys and a scale of ln 2: the weight of the second key is 2^(-n / 1024) in the call's nth row.
  weight_grid,
};

struct AttentionSpec {
  AttentionPass pass = AttentionPass::ordered;
  std::vector<SequenceSize> sequences = {};
  std::int64_t key_heads = 1;
  std::int64_t group = 1;  // query heads for each key head
  std::int64_t key_width = 64;
  std::int64_t value_width = key_width;
  DType input = DType::bf16;
  std::optional<DType> key_type = std::nullopt;    // if not `input`
  std::optional<DType> value_type = std::nullopt;  // if not that of the keys
  bool narrow_outputs = false;                     // of the type `input`, and not the working type
  bool logsumexp = true;
  std::optional<Arithmetic> arithmetic = std::nullopt;

  // Tokens in no sequence, and pages in no table, hold NaN.
  bool packed_queries = false;  // They also are if their numbers differ.
  KeyLayout key_layout = KeyLayout::dense;
  std::int64_t page_size = 16;
  std::int64_t spare_keys = 0;  // that each sequence has room for
  HeadsLayout queries = {};
  HeadsLayout cache = {};
  HeadsLayout outputs = {};
  HeadsLayout scores = {};

  std::optional<double> scale = std::nullopt;
  bool causal = false;
  QueryAlignment alignment = QueryAlignment::last;
  std::int64_t window = 0;
  std::int64_t dropped_keys = 0;  // of the first sequence; the others have dropped more
  double soft_cap = 0;
  bool alibi = false;
  bool sinks = false;
  bool dropout = false;
  double key_scale = 1;
  double value_scale = 1;

  MaskPattern mask = MaskPattern::none;
  bool causal_mask = false;  // It also hides the keys after a query's own.
  Hiding hiding = Hiding::flag;
  bool random_bias = false;
  DType bias_type = DType::f32;  // of the slopes and sinks too
  ScoreAxes axes = ScoreAxes::rows;

  Values scored = Values::normal;  // the queries and keys
  Values summed = Values::normal;  // the values, and the gradient of the output
  Oddity oddity = Oddity::none;
  std::uint64_t seed = 1;

  [[nodiscard]] std::int64_t heads() const { return key_heads * group; }
  [[nodiscard]] DType working_type() const { return input == DType::f64 ? input : DType::f32; }
  [[nodiscard]] bool is_masked() const { return mask != MaskPattern::none || causal_mask; }
  [[nodiscard]] bool has_bias() const { return random_bias || (is_masked() && hiding != Hiding::flag); }
  [[nodiscard]] std::int64_t own_key(const SequenceSize& size, std::int64_t query) const {
    return alignment == QueryAlignment::first ? query : query + size.keys - size.queries;
  }
};

std::string describe(const AttentionSpec& spec);
// It counts the keys that causality and the window leave, whatever the mask.
Cost cost(const AttentionSpec& spec);
PlacedCase place(const AttentionSpec& spec, Device device);

// Names these tensor cores, if the spec would otherwise get the device's.
AttentionSpec pinned(AttentionSpec spec, Arithmetic tensor_cores);

// `integer` gives those of any order.
std::vector<Golden<AttentionSpec>> golden_attention(Arithmetic arithmetic);

}  // namespace repro::cases
