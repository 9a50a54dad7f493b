#include "reference/attention_keys.hpp"

#include <algorithm>
#include <cmath>

#include "reference/formats.hpp"

namespace repro::reference {
namespace {

template <class Void>
BasicMatrixView<Void> head_as_row(const BasicHeadsView<Void>& view, HeadIndex at) {
  const auto step = [](std::int64_t size, std::int64_t stride) { return size == 1 ? 0 : stride; };
  const std::int64_t first = at.batch * step(view.batch, view.batch_stride) +
                             at.token * step(view.tokens, view.token_stride) +
                             at.head * step(view.heads, view.head_stride);
  using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
  Byte* data = static_cast<Byte*>(view.data) + first * size_of(view.dtype);
  return {data, view.dtype, 1, view.width, 0, step(view.width, view.element_stride)};
}

std::int64_t entry_or(const std::optional<ConstVectorView>& array, std::int64_t index,
                      std::int64_t otherwise) {
  return array ? static_cast<std::int64_t>(element(*array, index)) : otherwise;
}

std::vector<HeadIndex> find_keys(const AttentionInputs& inputs, std::int64_t sequence, std::int64_t head) {
  const Sequences& layout = inputs.options.sequences;
  const std::int64_t tokens = inputs.keys.tokens;
  const std::int64_t first = entry_or(layout.key_starts, sequence, 0);
  const std::int64_t room = layout.page_table ? layout.page_table->cols * tokens
                                              : entry_or(layout.key_starts, sequence + 1, tokens) - first;
  std::vector<HeadIndex> found(entry_or(layout.key_lengths, sequence, room));
  for (std::int64_t key = 0; key < std::ssize(found); ++key) {
    if (layout.page_table) {
      found[key] = {static_cast<std::int64_t>(element(*layout.page_table, sequence, key / tokens)),
                    key % tokens, head};
    } else {
      found[key] = {layout.key_starts ? 0 : sequence, first + key, head};
    }
  }
  return found;
}

void find_visible_keys(const AttentionOptions& options, std::int64_t keys, std::int64_t own,
                       std::int64_t dropped, Query& query) {
  const auto bias = [&](std::int64_t key) {
    return options.bias ? element(*options.bias, query.at, key) : 0;
  };
  std::vector<std::int64_t> unmasked;
  for (std::int64_t key = 0; key < keys; ++key) {
    if (options.causal && key > own) continue;
    if (!options.mask || element(*options.mask, query.at, key) != 0) unmasked.push_back(key);
  }
  float greatest = -INFINITY;
  for (const std::int64_t key : unmasked) greatest = std::fmax(greatest, static_cast<float>(bias(key)));
  std::erase_if(unmasked, [&](std::int64_t key) {
    const auto rounded = static_cast<float>(bias(key));
    return rounded == -INFINITY || rounded - greatest <= -8192;
  });
  if (unmasked.empty()) return;
  query.first_unmasked_key = unmasked.front();
  query.shift = greatest <= -8192 ? greatest : 0;

  const std::int64_t masked_before_own =
      std::clamp<std::int64_t>(own, 0, keys) - (std::ranges::lower_bound(unmasked, own) - unmasked.begin());
  for (std::int64_t rank = 0; rank < std::ssize(unmasked); ++rank) {
    const std::int64_t key = unmasked[rank];
    const std::int64_t distance = std::abs(rank - (own - masked_before_own));
    if (options.window != 0 && distance >= options.window) continue;
    query.visible.push_back({key, rank + dropped, distance, bias(key),
                             !options.kept || element(*options.kept, query.at, key) != 0});
  }
}

std::vector<Query> find_queries(const AttentionInputs& inputs, std::int64_t sequence, std::int64_t head,
                                std::int64_t keys) {
  const AttentionOptions& options = inputs.options;
  const auto& starts = options.sequences.query_starts;
  const std::int64_t first = entry_or(starts, sequence, 0);
  const std::int64_t count = entry_or(starts, sequence + 1, inputs.queries.tokens) - first;
  std::vector<Query> queries(count);
  for (std::int64_t i = 0; i < count; ++i) {
    queries[i].at = {starts ? 0 : sequence, first + i, head};
    queries[i].elements = head_elements(inputs.queries, queries[i].at);
    find_visible_keys(options, keys, options.alignment == QueryAlignment::first ? i : i + keys - count,
                      entry_or(options.sequences.dropped_keys, sequence, 0), queries[i]);
  }
  return queries;
}

}  // namespace

double element(const ConstHeadsView& view, HeadIndex at, std::int64_t column) {
  return element(head_as_row(view, at), 0, column);
}

Elements head_elements(const ConstHeadsView& view, HeadIndex at) {
  return row_values(head_as_row(view, at), 0);
}

void set_element(const HeadsView& view, HeadIndex at, std::int64_t column, std::uint64_t bits) {
  set_element(head_as_row(view, at), 0, column, bits);
}

double element(const ConstVectorView& view, std::int64_t index) {
  return element(ConstMatrixView{view.data, view.dtype, 1, view.size, 0, view.stride}, 0, index);
}

double AttentionInputs::scale() const {
  return options.scale.value_or(1 / std::sqrt(std::max<std::int64_t>(queries.width, 1))) * options.key_scale;
}

void for_each_key_head(const AttentionInputs& inputs, const std::function<void(const KeyHead&)>& visit) {
  const auto& starts = inputs.options.sequences.query_starts;
  for (std::int64_t sequence = 0; sequence < (starts ? starts->size - 1 : inputs.queries.batch); ++sequence) {
    for (std::int64_t head = 0; head < inputs.keys.heads; ++head) {
      KeyHead found;
      found.at = find_keys(inputs, sequence, head);
      for (const HeadIndex& at : found.at) {
        const bool exists = at.batch >= 0 && at.batch < inputs.keys.batch;
        found.keys.push_back(exists ? head_elements(inputs.keys, at) : Elements());
        found.values.push_back(exists ? head_elements(inputs.values, at) : Elements());
      }
      const std::int64_t group = inputs.queries.heads / inputs.keys.heads;
      for (std::int64_t member = 0; member < group; ++member) {
        found.query_heads.push_back(
            find_queries(inputs, sequence, head * group + member, std::ssize(found.at)));
      }
      visit(found);
    }
  }
}

}  // namespace repro::reference
