// The operands of attention as a file gives them: `queries`, `keys`, `values`, and a tensor for each option
// that is a view.
#pragma once

#include <deque>
#include <string_view>

#include "repro/attention.hpp"
#include "src/check/replay/operands.hpp"

namespace repro::check {

// Which of those two axes comes first in the queries, keys, values and results.
enum class AxisOrder : std::uint8_t { tokens_first, heads_first };

constexpr std::string_view name(AxisOrder order) {
  return order == AxisOrder::tokens_first ? "tokens-first" : "heads-first";
}

class AttentionInputs {
 public:
  static std::vector<std::string> names();

  // `given` has the options that are no views.
  AttentionInputs(const dumps::NamedTensors& file, support::Device device, AxisOrder order,
                  const AttentionOptions& given);

  [[nodiscard]] HeadsView view_of(const PlacedTensor& tensor) const;

  // The shape of the file's tensor of that name, but with this width.
  [[nodiscard]] std::vector<std::int64_t> shape_like(const std::string& name, std::int64_t width) const;

  // Refuses the lengths and pages that a GPU would move into range.
  void check_sequences(const HeadsView& out);

  HeadsView queries;
  HeadsView keys;
  HeadsView values;
  std::optional<HeadsView> out_gradient;
  AttentionOptions options;

 private:
  HeadsView load_heads(const std::string& name);
  std::optional<ConstScoresView> load_scores(const std::string& name);
  std::optional<ConstVectorView> load_per_head(const std::string& name);
  const PlacedTensor& load_integers(const std::string& name, std::size_t rank, support::Device device);
  Sequences load_sequences(support::Device device);

  const dumps::NamedTensors& file_;
  support::Device device_;
  AxisOrder order_;
  std::deque<PlacedTensor> placed_;
};

}  // namespace repro::check
