#include "src/compare/difference.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "src/compare/describe.hpp"
#include "src/compare/locate.hpp"
#include "src/compare/numbers.hpp"
#include "src/compare/streams.hpp"

namespace repro::compare {
namespace {

// Hands out a stream's elements in counts of the caller's choice, widened to another type if need be.
class Reader {
 public:
  Reader(ElementStream& stream, ElementType stored, ElementType wanted)
      : stream_(stream), stored_(stored), wanted_(wanted), element_bytes_(size_of(stored)) {}

  // Zero at the end.
  std::size_t available() {
    if (piece_.empty()) piece_ = stream_.next();
    return piece_.size() / element_bytes_;
  }

  const std::byte* take(std::size_t count) {
    const std::byte* elements = piece_.data();
    piece_ = piece_.subspan(count * element_bytes_);
    if (stored_ == wanted_) return elements;
    return wanted_ == ElementType::f32 ? widen<float>(elements, count) : widen<double>(elements, count);
  }

 private:
  template <class Real>
  const std::byte* widen(const std::byte* elements, std::size_t count) {
    widened_.resize(count * sizeof(Real));
    for (std::size_t i = 0; i < count; ++i) {
      const auto value = static_cast<Real>(value_at(stored_, elements, i));
      std::memcpy(&widened_[i * sizeof value], &value, sizeof value);
    }
    return widened_.data();
  }

  ElementStream& stream_;
  ElementType stored_;
  ElementType wanted_;
  std::size_t element_bytes_;
  std::span<const std::byte> piece_;
  std::vector<std::byte> widened_;
};

std::optional<ElementType> common_type(ElementType a, ElementType b) {
  if (a == b) return a;
  if (kind_of(a) != NumberKind::real || kind_of(b) != NumberKind::real) return std::nullopt;
  return a == ElementType::f64 || b == ElementType::f64 ? ElementType::f64 : ElementType::f32;
}

// Values that use a narrower type's last bit and none below it were probably computed in that type. Round
// numbers, and a handful of any numbers, say nothing.
ElementType precision_shown(ElementType type, std::uint64_t bits_used, std::int64_t numbers) {
  constexpr std::int64_t kFewestNumbers = 8;
  const int bits = significand_bits(ElementType::f64) - std::countr_zero(bits_used);
  for (const ElementType narrower : {ElementType::bf16, ElementType::f16, ElementType::f32}) {
    if (numbers >= kFewestNumbers && bits == significand_bits(narrower)) return narrower;
  }
  return type;
}

// Gathers the blocks' findings into a Difference whose types and sizes are set.
class Tally {
 public:
  Tally(Difference& result, const CompareOptions& options)
      : result_(result), type_(*result.compared_as), rows_(result), map_(result.rows, result.columns) {
    if (options.track_argmax && kind_of(type_) == NumberKind::real) argmax_.emplace(type_, result.columns);
    for (ElementStream* stream : {options.a_written_as, options.b_written_as}) {
      if (stream != nullptr) written_as_.emplace_back(*stream, ElementType::u8, ElementType::u8);
    }
  }

  void add(std::int64_t start, const Block& block) {
    add_measures(start, block);
    if (argmax_) argmax_->add(block);
    if (!written_as_.empty()) take_written_as(block.elements);
    const std::int64_t differing = mark_differing(type_, block, marks_);
    if (differing == 0) return;
    result_.differing += differing;
    note_first_mark(result_.first, start, block);
    rows_.add(start, std::span(marks_).first(block.elements), differing);
    map_.add(start, std::span(marks_).first(block.elements));

    if (!result_.tolerance.given()) {
      result_.beyond_tolerance += differing;
    } else if (const std::int64_t beyond = mark_beyond_tolerance(block)) {
      result_.beyond_tolerance += beyond;
      note_first_mark(result_.first_beyond_tolerance, start, block);
    }
  }

  void finish() {
    result_.map = map_.finish();
    if (argmax_) result_.argmax = argmax_->change;
    if (result_.worst) result_.max_gap = gap_between(type_, *result_.worst)->size;
    if (total_.numbers > 0) {
      result_.rms_gap = static_cast<double>(std::sqrt(total_.gap_squares / total_.numbers));
      result_.rms_value = static_cast<double>(std::sqrt(total_.value_squares / total_.numbers));
    }
    if (significand_bits(type_) > 0) {
      result_.precision = std::ranges::min(
          {result_.a.type, result_.b.type, precision_shown(type_, total_.bits_used_in_a, total_.numbers),
           precision_shown(type_, total_.bits_used_in_b, total_.numbers)},
          {}, significand_bits);
    }
  }

 private:
  void take_written_as(std::size_t count) {
    const auto take = [](Reader& reader) {
      if (reader.available() == 0) throw std::runtime_error("a text changed while it was being read");
      return static_cast<WrittenAs>(*reader.take(1));
    };
    pairs_written_as_.resize(count);
    for (WrittenAs& pair : pairs_written_as_) {
      const WrittenAs other = written_as_.size() > 1 ? take(written_as_[1]) : WrittenAs::real;
      const auto [looser, stricter] = std::minmax({take(written_as_[0]), other});
      pair = stricter == WrittenAs::word ? stricter : looser;
    }
  }

  // The marks come in as those of the differing elements.
  std::int64_t mark_beyond_tolerance(const Block& block) {
    if (written_as_.empty()) return mark_beyond(type_, block, result_.tolerance, marks_);
    Marks as_reals{};
    Marks as_integers{};
    mark_beyond(type_, block, result_.tolerance, as_reals);
    mark_beyond(type_, block, {.atol = result_.tolerance.atol}, as_integers);
    for (std::size_t i = 0; i < block.elements; ++i) {
      if (pairs_written_as_[i] == WrittenAs::real) marks_[i] = as_reals[i];
      if (pairs_written_as_[i] == WrittenAs::integer) marks_[i] = as_integers[i];
    }
    return std::ranges::count(std::span(marks_).first(block.elements), 1);
  }

  void add_measures(std::int64_t start, const Block& block) {
    const BlockMeasures found = measure(type_, block, total_.max_gap);
    if (found.max_gap > total_.max_gap) {
      total_.max_gap = found.max_gap;
      result_.worst = pair_at(start, block, found.worst);
    }
    total_.numbers += found.numbers;
    total_.gap_squares += found.gap_squares;
    total_.value_squares += found.value_squares;
    total_.bits_used_in_a |= found.bits_used_in_a;
    total_.bits_used_in_b |= found.bits_used_in_b;
    result_.max_ulps = std::max(result_.max_ulps, found.max_ulps);
    result_.specials.nan_in_a += found.specials.nan_in_a;
    result_.specials.nan_in_b += found.specials.nan_in_b;
    result_.specials.nan_bits += found.specials.nan_bits;
    result_.specials.infinities += found.specials.infinities;
    result_.specials.signed_zeros += found.specials.signed_zeros;
  }

  void note_first_mark(std::optional<ElementPair>& first, std::int64_t start, const Block& block) const {
    if (!first) first = pair_at(start, block, std::ranges::find(marks_, 1) - marks_.begin());
  }

  [[nodiscard]] ElementPair pair_at(std::int64_t start, const Block& block, std::size_t offset) const {
    ElementPair pair{.index = start + static_cast<std::int64_t>(offset)};
    const std::size_t bytes = size_of(type_);
    std::memcpy(pair.a.data(), block.a + offset * bytes, bytes);
    std::memcpy(pair.b.data(), block.b + offset * bytes, bytes);
    return pair;
  }

  Difference& result_;
  ElementType type_;
  RowTracker rows_;
  MapBuilder map_;
  std::optional<ArgmaxTracker> argmax_;
  std::vector<Reader> written_as_;  // of the sides that say
  std::vector<WrittenAs> pairs_written_as_;
  BlockMeasures total_;
  Marks marks_{};
};

void set_sizes(Difference& result) {
  const Shape& shape = result.a.shape;
  result.columns = shape.empty() ? 1 : shape.back();
  if (std::ranges::count(shape, 0) > 0) return;  // and the other sizes may be too large to multiply
  result.rows = 1;
  for (std::size_t axis = 0; axis + 1 < shape.size(); ++axis) result.rows *= shape[axis];
  result.elements = result.rows * result.columns;
}

}  // namespace

Difference compare_tensors(const TensorInfo& a, ElementStream& a_elements, const TensorInfo& b,
                           ElementStream& b_elements, const CompareOptions& options) {
  Difference result;
  result.a = a;
  result.b = b;
  result.tolerance = options.tolerance;
  if (a.shape == b.shape && a.opaque_type == b.opaque_type) result.compared_as = common_type(a.type, b.type);
  if (!result.compared_as) {
    drain(a_elements);
    drain(b_elements);
    return result;
  }

  set_sizes(result);
  Tally tally(result, options);
  Reader a_reader(a_elements, a.type, *result.compared_as);
  Reader b_reader(b_elements, b.type, *result.compared_as);
  for (std::int64_t start = 0;;) {
    const auto [fewest, most] = std::minmax(
        {a_reader.available(), b_reader.available(), static_cast<std::size_t>(result.elements - start)});
    if (most == 0) break;
    if (fewest == 0) {
      throw std::runtime_error("the data of tensor \"" + printable(a.name) + "\" does not fit " +
                               describe(a));
    }
    const std::size_t count = std::min(fewest, kBlockElements);
    tally.add(start, {a_reader.take(count), b_reader.take(count), count});
    start += static_cast<std::int64_t>(count);
  }
  tally.finish();
  return result;
}

bool same_bytes(ElementStream& a, ElementStream& b) {
  Reader a_reader(a, ElementType::u8, ElementType::u8);
  Reader b_reader(b, ElementType::u8, ElementType::u8);
  while (true) {
    const auto [fewest, most] = std::minmax({a_reader.available(), b_reader.available()});
    if (fewest == 0) return most == 0;
    if (std::memcmp(a_reader.take(fewest), b_reader.take(fewest), fewest) != 0) return false;
  }
}

}  // namespace repro::compare
