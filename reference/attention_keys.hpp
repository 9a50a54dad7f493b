// Where the sequences of a call of attention lie, and which keys each query sees, written plainly from
// docs/arithmetic.md. The call must be one that a CPU takes.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "repro/attention.hpp"

namespace repro::reference {

using Elements = std::vector<double>;

// One head of one token in a view.
struct HeadIndex {
  std::int64_t batch;
  std::int64_t token;
  std::int64_t head;
};

// An axis of size 1 serves any index.
double element(const ConstHeadsView& view, HeadIndex at, std::int64_t column);
Elements head_elements(const ConstHeadsView& view, HeadIndex at);
void set_element(const HeadsView& view, HeadIndex at, std::int64_t column, std::uint64_t bits);
double element(const ConstVectorView& view, std::int64_t index);

struct AttentionInputs {
  // S of the manual.
  [[nodiscard]] double scale() const;

  ConstHeadsView queries;
  ConstHeadsView keys;
  ConstHeadsView values;
  AttentionOptions options;
};

struct VisibleKey {
  std::int64_t number;  // in its sequence
  std::int64_t place;
  std::int64_t distance;
  double bias;
  bool is_kept;
};

struct Query {
  HeadIndex at;
  Elements elements;
  std::vector<VisibleKey> visible;
  std::int64_t first_unmasked_key = -1;
  float shift = 0;
};

// One sequence's keys and values of one head, and the queries that they serve.
struct KeyHead {
  std::vector<HeadIndex> at;
  std::vector<Elements> keys;  // These two are empty for a page that the cache has given up.
  std::vector<Elements> values;
  std::vector<std::vector<Query>> query_heads;
};

void for_each_key_head(const AttentionInputs& inputs, const std::function<void(const KeyHead&)>& visit);

}  // namespace repro::reference
