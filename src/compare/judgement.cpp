// Gaps are judged against the tensor's scale, never by their ULPs alone: a sum that cancels to nearly zero
// keeps the error of its large terms, which is millions of ULPs there.
#include "src/compare/judgement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "src/compare/describe.hpp"
#include "src/compare/numbers.hpp"

namespace repro::compare {
namespace {

// Gaps as shares of the tensor's scale.
struct Sizes {
  explicit Sizes(const Difference& difference) {
    const double rows_share =
        static_cast<double>(difference.differing_rows) / static_cast<double>(difference.rows);
    typical = difference.relative_gap() / std::sqrt(rows_share);
    const Gap gap = *gap_between(*difference.compared_as, *difference.worst);
    worst = gap.size / std::max(difference.rms_value, gap.magnitude);
    widespread = difference.differing >= difference.differing_rows * difference.columns / 4;
  }

  // Noise grows with depth, so it may take up to half of the bits.
  [[nodiscard]] bool fit_accumulated_noise(ElementType type) const {
    return typical <= typical_limit(type) && worst <= worst_limit(type);
  }
  static double typical_limit(ElementType type) { return std::exp2(-significand_bits(type) / 2.0); }
  static double worst_limit(ElementType type) { return std::min(8 * typical_limit(type), 0.5); }

  // Noise that leaves most elements as they were has had no time to grow.
  static double fresh_limit(ElementType type) { return 2 * std::exp2(-significand_bits(type) * 0.75); }

  double typical;  // RMS, in the rows that differ
  double worst;
  bool widespread;
};

Judgement judge_gaps(const Difference& difference) {
  const ElementType precision = *difference.precision;
  const std::string type = precision == difference.a.type && precision == difference.b.type
                               ? std::string(name(precision))
                               : fmt::format("{} (which one side's values fit)", name(precision));
  if (difference.max_ulps == 1) return {Cause::noise, "no gap is above 1 ULP"};

  const Sizes sizes(difference);
  const auto worst_against = [&](double limit) {
    return fmt::format("the worst gap is {:.2g} of the scale; noise in {} stays under {:.2g}", sizes.worst,
                       type, limit);
  };
  const std::string typical =
      fmt::format("the typical gap is {:.2g} of the scale; noise in {} stays under {:.2g}", sizes.typical,
                  type, Sizes::typical_limit(precision));
  if (!sizes.widespread) {
    const double limit = Sizes::fresh_limit(precision);
    const Cause cause = sizes.worst <= limit                     ? Cause::noise
                        : sizes.fit_accumulated_noise(precision) ? Cause::unclear
                                                                 : Cause::fault;
    return {cause, "few elements differ, and " + worst_against(limit)};
  }
  if (sizes.fit_accumulated_noise(precision)) return {Cause::noise, typical};

  const std::string excess = sizes.typical > Sizes::typical_limit(precision)
                                 ? typical
                                 : worst_against(Sizes::worst_limit(precision));
  for (const ElementType narrower : {ElementType::f32, ElementType::f16, ElementType::bf16}) {
    if (difference.differing_rows * 2 > difference.rows && difference.differing >= 8 &&
        sizes.fit_accumulated_noise(narrower)) {
      return {Cause::unclear, fmt::format("{}, but a step in {} could give this", excess,
                                          narrower == ElementType::f16 ? "tf32 or f16" : name(narrower))};
    }
  }
  return {Cause::fault, excess};
}

}  // namespace

Judgement judge(const Difference& difference) {
  if (!difference.compared_as) return {Cause::fault, "the shapes or types differ"};
  if (difference.differing == 0) {
    if (difference.same_layout()) return {Cause::none, "the bits are identical"};
    return {Cause::representation, "the values are equal, in different types"};
  }
  const ElementType type = *difference.compared_as;
  if (kind_of(type) == NumberKind::bits_alone) {
    return {Cause::unclear, fmt::format("{} is compared as bits alone", printable(difference.a.type_name()))};
  }
  if (kind_of(type) == NumberKind::integer) {
    if ((type == ElementType::i8 || type == ElementType::u8) && difference.max_ulps == 1) {
      return {Cause::unclear, "no gap is above 1, which is noise if these are quantised values"};
    }
    return {Cause::fault, "integers are not rounded"};
  }
  const SpecialCounts& specials = difference.specials;
  if (specials.nan_in_a + specials.nan_in_b > 0) return {Cause::fault, "a NaN stands against a number"};
  if (specials.infinities > 0) return {Cause::fault, "an infinity stands against another value"};
  if (!difference.worst) return {Cause::representation, "only the signs of zeros or the bits of NaNs differ"};
  return judge_gaps(difference);
}

std::string_view name(Cause cause) {
  constexpr std::array kNames{"none", "representation", "noise", "unclear", "fault"};
  return kNames.at(static_cast<std::size_t>(cause));
}

std::string_view phrase(Cause cause) {
  constexpr std::array kPhrases{"no difference", "equal values in other bits", "rounding noise",
                                "coarse rounding or a small fault", "a real fault"};
  return kPhrases.at(static_cast<std::size_t>(cause));
}

}  // namespace repro::compare
