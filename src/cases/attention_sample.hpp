// The inputs of a seeded call of attention, and their copy on a device.
#pragma once

#include <deque>

#include "src/cases/attention.hpp"

namespace repro::cases {

using support::TokenIndex;

// What the call does not give is empty. The last five are gradients.
enum AttentionResult : std::uint8_t { kOut, kLogsumexp, kOfQueries, kOfKeys, kOfValues, kOfBias, kOfSinks };
using AttentionResults = std::array<HostHeads, kOfSinks + 1>;

Outputs outputs_of(const AttentionResults& results);

// A sequence's queries, keys and values depend on its sizes, its number and the seed, but not on the layout.
struct AttentionSample {
  explicit AttentionSample(AttentionSpec description);

  [[nodiscard]] TokenIndex query_index(std::int64_t sequence, std::int64_t query) const;
  [[nodiscard]] TokenIndex key_index(std::int64_t sequence, std::int64_t key) const;

  // For a context from `make_context`.
  [[nodiscard]] AttentionResults run(const Context& context, Device device) const;

  AttentionSpec spec;
  HostHeads queries;
  HostHeads keys;
  HostHeads values;
  HostHeads gradient_of_out;
  std::optional<HostHeads> mask;
  std::optional<HostHeads> bias;
  std::optional<HostHeads> kept;
  std::optional<HostMatrix> page_table;
  // Each of these is one row.
  std::optional<HostMatrix> query_starts;
  std::optional<HostMatrix> key_starts;
  std::optional<HostMatrix> key_lengths;
  std::optional<HostMatrix> dropped_keys;
  std::optional<HostMatrix> alibi_slopes;
  std::optional<HostMatrix> sinks;
  // The results as they are before the call.
  AttentionResults blank;
};

// The sample must outlive it. Its views are the arguments of the call.
class PlacedAttention {
 public:
  PlacedAttention(const AttentionSample& sample, Device device);

  void call_forward(const Context& context) const;
  void call_backward(const Context& context) const;
  // Both passes, if the spec has both.
  void call(const Context& context) const;
  [[nodiscard]] AttentionResults read() const;
  // Copies all of the sample again.
  void reset();

  HeadsView queries;
  HeadsView keys;
  HeadsView values;
  HeadsView out;
  AttentionGradients gradients;
  AttentionOptions options;

 private:
  const AttentionSample& sample_;
  std::deque<PlacedMatrix> placed_;  // the results come first
};

}  // namespace repro::cases
