#include "src/cases/attention.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "src/cases/attention_sample.hpp"

namespace repro::cases {
namespace {

std::string describe_sequences(const std::vector<SequenceSize>& sequences) {
  std::string text;
  for (auto first = sequences.begin(); first != sequences.end();) {
    const auto end = std::find_if(first, sequences.end(), [&](const auto& size) { return size != *first; });
    text += fmt::format("{}{}x{}", text.empty() ? "" : " + ", first->queries, first->keys);
    if (end - first > 1) text += fmt::format(" ({} times)", end - first);
    first = end;
  }
  return text;
}

const char* word_for(auto choice, std::initializer_list<const char*> words) {
  return words.begin()[static_cast<int>(choice)];
}

}  // namespace

std::string describe(const AttentionSpec& spec) {
  std::string text =
      fmt::format("{} of {} queries x keys, {} x {} heads of {}/{}, {}",
                  word_for(spec.pass, {"attention", "any-order attention", "attention and its gradients"}),
                  describe_sequences(spec.sequences), spec.key_heads, spec.group, spec.key_width,
                  spec.value_width, name(spec.input));
  const auto note = [&](bool applies, std::string_view format, const auto&... values) {
    if (applies) text += ", " + fmt::format(fmt::runtime(format), values...);
  };
  const auto note_layout = [&](const char* what, HeadsLayout layout) {
    note(layout.storage != Storage::rows || layout.by_head, "{} in {}{}", what, name(layout.storage),
         layout.by_head ? " by head" : "");
  };
  note(spec.key_type.has_value(), "{} keys", name(spec.key_type.value_or(spec.input)));
  note(spec.value_type.has_value(), "{} values", name(spec.value_type.value_or(spec.input)));
  note(spec.narrow_outputs, "narrow outputs");
  note(!spec.logsumexp, "no logsumexp");
  note(spec.arithmetic.has_value(), "{}", name(spec.arithmetic.value_or(Arithmetic::ieee)));
  note(spec.packed_queries, "packed queries");
  note(spec.key_layout == KeyLayout::packed, "packed keys");
  note(spec.key_layout == KeyLayout::paged, "pages of {}", spec.page_size);
  note(spec.spare_keys != 0, "{} spare keys", spec.spare_keys);
  note_layout("queries", spec.queries);
  note_layout("cache", spec.cache);
  note_layout("outputs", spec.outputs);
  note_layout("scores", spec.scores);
  note(spec.scale.has_value(), "scale {}", spec.scale.value_or(0));
  note(spec.causal, "causal");
  note(spec.alignment == QueryAlignment::first, "aligned at the first");
  note(spec.window != 0, "window {}", spec.window);
  note(spec.dropped_keys != 0, "{} dropped keys", spec.dropped_keys);
  note(spec.soft_cap != 0, "soft cap {}", spec.soft_cap);
  note(spec.alibi, "ALiBi");
  note(spec.sinks, "sinks");
  note(spec.dropout, "dropout");
  note(spec.key_scale != 1 || spec.value_scale != 1, "scales {} and {}", spec.key_scale, spec.value_scale);
  note(spec.is_masked(), "{}mask{} by {}", spec.causal_mask ? "causal " : "",
       word_for(spec.mask, {"", " of left padding", " of right padding", " of packing", " of gaps",
                            " of holes", " that slides"}),
       word_for(spec.hiding, {"flags", "-inf", "the lowest number", "-10000"}));
  note(spec.random_bias, "random bias");
  note(spec.has_bias(), "{} bias", name(spec.bias_type));
  note(spec.axes != ScoreAxes::rows, "scores {}",
       word_for(spec.axes, {"", "for each head", "of one row for each entry", "that the batch shares"}));
  note(spec.scored != Values::normal, "{} queries and keys", name(spec.scored));
  note(spec.summed != Values::normal, "{} values", name(spec.summed));
  note(spec.oddity != Oddity::none, "{}",
       word_for(spec.oddity,
                {"", "NaN in masked keys", "NaN in late keys", "infinite scores", "the grid of weights"}));
  return text + fmt::format(", seed {}", spec.seed);
}

Cost cost(const AttentionSpec& spec) {
  std::int64_t pairs = 0;
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  for (const SequenceSize& size : spec.sequences) {
    queries += size.queries;
    keys += size.keys;
    for (std::int64_t query = 0; query < size.queries; ++query) {
      const std::int64_t own = spec.own_key(size, query);
      const std::int64_t reach = spec.window != 0 ? spec.window : size.queries + size.keys;
      const std::int64_t end = std::min(own + (spec.causal ? 1 : reach), size.keys);
      pairs += std::max<std::int64_t>(end - std::max<std::int64_t>(own - reach + 1, 0), 0);
    }
  }
  const DType key_type = spec.key_type.value_or(spec.input);
  const std::int64_t key_bytes =
      spec.key_width * size_of(key_type) + spec.value_width * size_of(spec.value_type.value_or(key_type));
  const int output_bytes = size_of(spec.narrow_outputs ? spec.input : spec.working_type());
  const std::int64_t rows = queries * spec.heads();
  std::int64_t products = spec.key_width + spec.value_width;
  std::int64_t read = rows * spec.key_width * size_of(spec.input) + keys * spec.key_heads * key_bytes;
  std::int64_t written = rows * spec.value_width * output_bytes;
  if (spec.pass == AttentionPass::backward) {
    products += 3 * spec.key_width + 2 * spec.value_width;
    read += read + written + rows * spec.value_width * size_of(spec.input);
    written +=
        (rows * spec.key_width + keys * spec.key_heads * (spec.key_width + spec.value_width)) * output_bytes;
  }
  return {2 * static_cast<double>(pairs * spec.heads() * products), static_cast<double>(read),
          static_cast<double>(written)};
}

PlacedCase place(const AttentionSpec& spec, Device device) {
  const auto owned = std::make_shared<Owned<AttentionSample, PlacedAttention>>(spec, device);
  return {describe(spec), [=](const Context& context) { owned->placed.call(context); },
          [=] { return outputs_of(owned->placed.read()); }};
}

AttentionSpec pinned(AttentionSpec spec, Arithmetic tensor_cores) {
  if (!spec.arithmetic && size_of(spec.input) == 2 && spec.pass != AttentionPass::any_order) {
    spec.arithmetic = tensor_cores;
  }
  return spec;
}

}  // namespace repro::cases
