#include "src/compare/numbers.hpp"

#include <algorithm>

#include "src/compare/number_formats.hpp"

namespace repro::compare {

NumberKind kind_of(ElementType type) {
  if (is_complex(type)) return NumberKind::complex;
  return visit_format(type, []<class Format>(Format) {
    if constexpr (NumberFormat<Format>) return Format::kIsInteger ? NumberKind::integer : NumberKind::real;
    return NumberKind::bits_alone;
  });
}

double value_at(ElementType type, const std::byte* words, std::size_t index) {
  return visit_format(type, [&]<class Format>(Format) -> double {
    if constexpr (NumberFormat<Format>) return Format::value(load<typename Format::Word>(words, index));
    return std::numeric_limits<double>::quiet_NaN();
  });
}

std::optional<Gap> gap_between(ElementType type, const ElementPair& pair) {
  std::optional<Gap> widest;
  for (std::size_t part = 0; part < (is_complex(type) ? 2 : 1); ++part) {
    const double a = value_at(type, pair.a.data(), part);
    const double b = value_at(type, pair.b.data(), part);
    if (!std::isfinite(a) || !std::isfinite(b)) continue;
    const std::uint64_t ulps = visit_format(type, [&]<class Format>(Format) -> std::uint64_t {
      if constexpr (NumberFormat<Format>) {
        using Word = Format::Word;
        return steps_between(Format::rank(load<Word>(pair.a.data(), part)),
                             Format::rank(load<Word>(pair.b.data(), part)));
      }
      return 0;
    });
    const double size = kind_of(type) == NumberKind::integer
                            ? static_cast<double>(ulps)
                            : std::min(std::abs(a - b), std::numeric_limits<double>::max());
    if (!widest || size > widest->size) widest = Gap{size, ulps, std::max(std::abs(a), std::abs(b))};
  }
  return widest;
}

}  // namespace repro::compare
