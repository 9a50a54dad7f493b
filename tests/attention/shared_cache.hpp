// A paged cache whose keys and values take turns in one buffer, as engines lay them out.
#pragma once

#include "tests/attention/attention_testing.hpp"

namespace repro::tests {

// One sequence's keys and values, bound for the last pages. Their heads must be equally wide.
class SharedCache {
 public:
  enum class Turns : std::uint8_t { by_page, by_token, by_head };

  SharedCache(const AttentionSample& sample, Device device, std::int64_t pages, Turns turns)
      : dense(sample, device),
        slots_(DType::i32, 1, dense.keys.tokens, Storage::rows),
        table_(DType::i32, 1, (dense.keys.tokens - 1) / sample.spec.page_size + 1, Storage::rows),
        memory_(device, bytes(sample.spec, pages)) {
    const std::int64_t size = sample.spec.page_size;
    const std::int64_t head = dense.keys.width;
    const std::int64_t token = dense.keys.heads * head;
    const std::int64_t turn = turns == Turns::by_page    ? size * token
                              : turns == Turns::by_token ? token
                                                         : head;
    const auto step = [turn](std::int64_t part) { return part < turn ? part : 2 * part; };
    keys = values = {memory_.data(), dense.keys.dtype,   pages,       size,      dense.keys.heads,
                     head,           step(size * token), step(token), step(head)};
    values.data = memory_.data() + turn * size_of(keys.dtype);
    for (std::int64_t key = 0; key < dense.keys.tokens; ++key) {
      const std::int64_t page = pages - 1 - key / size;
      table_.set_bits(0, key / size, page);
      slots_.set_bits(0, key, page * size + key % size);
    }
    placed_slots_.emplace(slots_, device);
    placed_table_.emplace(table_, device);
  }

  static std::size_t bytes(const AttentionSpec& spec, std::int64_t pages) {
    return 2 * pages * spec.page_size * spec.key_heads * spec.key_width * size_of(spec.input);
  }

  // The sequence must fill its pages.
  void write_and_attend(const Context& context) const {
    write_cache(context, dense.keys, dense.values, keys, values, support::first_row(placed_slots_->view()));
    AttentionOptions options = dense.options;
    options.sequences.page_table = placed_table_->view();
    attention(context, dense.queries, keys, values, dense.out, options);
  }

  PlacedAttention dense;
  HeadsView keys;
  HeadsView values;

 private:
  HostMatrix slots_;
  HostMatrix table_;
  Buffer memory_;
  std::optional<support::PlacedMatrix> placed_slots_;
  std::optional<support::PlacedMatrix> placed_table_;
};

}  // namespace repro::tests
