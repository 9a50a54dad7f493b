// The comparison of two tensors, against plain loops over values that are decoded from the formats'
// definitions.
#include "src/compare/difference.hpp"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <set>

#include "src/compare/describe.hpp"
#include "src/compare/judgement.hpp"
#include "src/compare/numbers.hpp"
#include "src/compare/slice.hpp"
#include "src/compare/streams.hpp"

namespace repro::compare {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Words = std::vector<std::uint64_t>;
using enum ElementType;

// Gives misaligned pieces of random lengths.
class RaggedStream final : public ElementStream {
 public:
  RaggedStream(ElementType type, const Words& words, std::mt19937_64& random)
      : size_(size_of(type)), bytes_(1 + words.size() * size_), random_(random) {
    for (std::size_t i = 0; i < words.size(); ++i) std::memcpy(&bytes_[1 + i * size_], &words[i], size_);
  }

  std::span<const std::byte> next() override {
    const std::size_t count = std::min(rest_.size(), (1 + random_() % 3000) * size_);
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }

 private:
  std::size_t size_;
  std::vector<std::byte> bytes_;
  std::span<const std::byte> rest_ = std::span(bytes_).subspan(1);
  std::mt19937_64& random_;
};

struct Definition {
  ElementType type;
  int fraction_bits = -1;  // none in an integer
  int bias = 0;

  [[nodiscard]] std::uint64_t sign_bit() const { return std::uint64_t{1} << (8 * size_of(type) - 1); }
  [[nodiscard]] std::uint64_t all_bits() const { return sign_bit() * 2 - 1; }

  [[nodiscard]] long double rank(std::uint64_t word) const {
    const long double magnitude = word & (sign_bit() - 1);
    if (word < sign_bit() || name(type)[0] == 'u' || type == e8m0) return word;
    return fraction_bits < 0 ? magnitude - sign_bit() : -magnitude;
  }

  [[nodiscard]] long double value(std::uint64_t word) const {
    if (fraction_bits < 0) return rank(word);
    if (type == e8m0) return word == 255 ? NAN : std::ldexp(1.0, static_cast<int>(word) - bias);
    const std::uint64_t one = std::uint64_t{1} << fraction_bits;
    const std::uint64_t magnitude = word & (sign_bit() - 1);
    const auto exponent = static_cast<int>(magnitude / one);
    long double size = std::ldexp(static_cast<long double>(word % one + (exponent > 0 ? one : 0)),
                                  std::max(exponent, 1) - bias - fraction_bits);
    if (name(type).ends_with("fnuz")) {
      if (word == sign_bit()) size = NAN;
    } else if (type == e4m3) {
      if (magnitude == 127) size = NAN;
    } else if (exponent == 2 * bias + 1) {
      size = word % one == 0 ? INFINITY : NAN;
    }
    return word < sign_bit() ? size : -size;
  }
};

struct Trial {
  Definition format;
  Shape shape;
  Words a = {};
  Words b = {};
  Tolerance tolerance = {};
};

// Each third of the tensor has one kind of value, so that both ordinary and unusual blocks occur.
Trial make_trial(const Definition& format, const Shape& shape, std::mt19937_64& random) {
  Trial trial{format, shape};
  const std::int64_t count = std::accumulate(shape.begin(), shape.end(), 1, std::multiplies());
  const std::uint64_t one = std::uint64_t{1} << std::max(format.fraction_bits, 0);
  const std::uint64_t rarity = std::array{1, 2, 300}[random() % 3];
  std::uint64_t kind = 0;
  const auto draw = [&] {
    const std::uint64_t sign = random() & format.sign_bit();
    if (kind == 0) return random() & format.all_bits();
    if (kind == 1)
      return sign | (random() % 2 == 0 ? random() % 2 : format.sign_bit() - one - 1 + random() % 3);
    return (sign | (format.bias * one + random() % (4 * one))) & format.all_bits();
  };
  for (std::int64_t i = 0; i < count; ++i) {
    if (i % (count / 3 + 1) == 0) kind = random() % 6;
    trial.a.push_back(draw() & format.all_bits());
    const std::uint64_t changed = kind > 3 ? trial.a[i] + 1 + random() % 4 : draw();
    trial.b.push_back(random() % rarity == 0 ? changed & format.all_bits() : trial.a[i]);
  }
  if (random() % 2 == 0) trial.tolerance.ulp = random() % 4;
  if (random() % 2 == 0) trial.tolerance.rtol = 0.3;
  if (random() % 4 == 0) trial.tolerance.atol = 1.7;
  return trial;
}

void expect_measures(const Trial& trial, const Difference& found) {
  const Tolerance& tolerance = trial.tolerance;
  const double rtol = kind_of(found.a.type) == NumberKind::integer ? 0 : tolerance.rtol.value_or(0);
  std::vector<std::int64_t> beyond;
  std::array<std::int64_t, 5> specials{};
  long double max_gap = 0, max_ulps = 0, gap_squares = 0, value_squares = 0, numbers = 0;
  const auto gap_at = [&](std::size_t i) {
    return std::min<long double>(std::abs(trial.format.value(trial.a[i]) - trial.format.value(trial.b[i])),
                                 std::numeric_limits<double>::max());
  };
  for (std::int64_t i = 0; i < std::ssize(trial.a); ++i) {
    const long double a = trial.format.value(trial.a[i]);
    const long double b = trial.format.value(trial.b[i]);
    bool passes = std::isnan(a) && std::isnan(b);
    if (std::isfinite(a) && std::isfinite(b)) {
      const long double ulps = std::abs(trial.format.rank(trial.a[i]) - trial.format.rank(trial.b[i]));
      const long double gap = gap_at(i);
      passes =
          ulps <= tolerance.ulp.value_or(0) ||
          static_cast<double>(gap) <= tolerance.atol.value_or(0) + rtol * static_cast<double>(std::abs(b));
      max_gap = std::max(max_gap, gap);
      max_ulps = std::max(max_ulps, ulps);
      gap_squares += gap * gap;
      value_squares += std::max(a * a, b * b);
      ++numbers;
    }
    if (trial.a[i] == trial.b[i]) continue;
    if (!passes || !tolerance.given()) beyond.push_back(i);
    if (std::isnan(a) || std::isnan(b)) {
      ++specials[std::isnan(a) + 2 * std::isnan(b) - 1];
    } else {
      specials[3] += std::isinf(a) || std::isinf(b);
      specials[4] += a == 0 && b == 0;
    }
  }
  const SpecialCounts& counts = found.specials;
  EXPECT_THAT(specials, ElementsAre(counts.nan_in_a, counts.nan_in_b, counts.nan_bits, counts.infinities,
                                    counts.signed_zeros));
  EXPECT_EQ(found.beyond_tolerance, std::ssize(beyond));
  if (tolerance.given() && !beyond.empty()) {
    EXPECT_EQ(found.first_beyond_tolerance.value().index, beyond[0]);
  }
  EXPECT_EQ(found.max_ulps, static_cast<std::uint64_t>(max_ulps));
  const auto expect_near = [](double actual, long double expected, double share) {
    EXPECT_NEAR(actual, static_cast<double>(expected), static_cast<double>(expected * share) + 1e-323);
  };
  expect_near(found.max_gap, max_gap, 2e-7);
  expect_near(found.worst ? static_cast<double>(gap_at(found.worst->index)) : 0, max_gap, 2e-7);
  expect_near(found.rms_gap, std::sqrt(gap_squares / std::max(numbers, 1.0L)), 1e-4);
  expect_near(found.rms_value, std::sqrt(value_squares / std::max(numbers, 1.0L)), 1e-4);
}

void expect_places(const Trial& trial, const Difference& found) {
  const DifferenceMap& map = found.map;
  const std::int64_t columns = trial.shape.back();
  std::vector<std::int64_t> differing;
  std::set<std::int64_t> rows;
  std::vector<std::int64_t> cells;
  for (std::int64_t i = 0; i < std::ssize(trial.a); ++i) {
    if (trial.a[i] == trial.b[i]) continue;
    differing.push_back(i);
    rows.insert(i / columns);
    cells.resize(map.rows * map.columns);
    ++cells.at(i / columns / map.rows_per_cell * map.columns + i % columns / map.columns_per_cell);
  }
  EXPECT_EQ(found.differing, std::ssize(differing));
  EXPECT_EQ(found.first ? found.first->index : -1, differing.empty() ? -1 : differing[0]);
  EXPECT_EQ(found.differing_rows, std::ssize(rows));
  EXPECT_EQ(map.counts, cells);
  EXPECT_LE(map.rows, DifferenceMap::kMaxRows);
  EXPECT_LE(map.columns, DifferenceMap::kMaxColumns);
  for (const auto [first, last] : found.row_ranges) {
    for (std::int64_t row = first; row <= last; ++row) ASSERT_EQ(rows.extract(rows.begin()).value(), row);
    EXPECT_FALSE(rows.contains(last + 1));
  }
  EXPECT_TRUE(rows.empty() || found.row_ranges.size() == Difference::kMaxRowRanges);
}

void expect_argmax(const Trial& trial, const ArgmaxChange& found) {
  const std::int64_t columns = trial.shape.back();
  const auto argmax = [&](const Words& words, std::int64_t row) {
    const auto elements = std::span(words).subspan(row * columns, columns);
    const auto below = [](long double a, long double b) {
      return a < b || (std::isnan(b) && !std::isnan(a));
    };
    return std::ranges::max_element(elements, below, [&](auto word) { return trial.format.value(word); }) -
           elements.begin();
  };
  std::vector<std::int64_t> rows;
  for (std::int64_t row = 0; row < std::ssize(trial.a) / columns; ++row) {
    if (argmax(trial.a, row) != argmax(trial.b, row)) rows.push_back(row);
  }
  ASSERT_EQ(found.rows, std::ssize(rows));
  if (rows.empty()) return;
  EXPECT_THAT((std::array{found.first_row, found.column_in_a, found.column_in_b}),
              ElementsAre(rows[0], argmax(trial.a, rows[0]), argmax(trial.b, rows[0])));
}

TEST(Difference, AgreesWithPlainLoopsOnEveryNumberType) {
  const std::vector<Definition> formats{{f32, 23, 127},
                                        {f64, 52, 1023},
                                        {bf16, 7, 127},
                                        {f16, 10, 15},
                                        {e4m3, 3, 7},
                                        {e5m2, 2, 15},
                                        {e4m3fnuz, 3, 8},
                                        {e5m2fnuz, 2, 16},
                                        {e8m0, 0, 127},
                                        {i8},
                                        {u8},
                                        {i16},
                                        {u16},
                                        {i32},
                                        {u32},
                                        {i64},
                                        {u64}};
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (const Definition& format : formats) {
    std::vector<Shape> shapes{{1}, {5, 7}, {700, 1}, {3, 37, 13}, {2, 1100}};
    if (format.bias >= 127 && format.type != e8m0)
      shapes.insert(shapes.end(), {{2, 16500}, {70, 129}, {4000, 3}, {9000}});
    for (const Shape& shape : shapes) {
      const Trial trial = make_trial(format, shape, random);
      const TensorInfo info{"x", format.type, shape};
      SCOPED_TRACE(describe(info));
      RaggedStream a(format.type, trial.a, random);
      RaggedStream b(format.type, trial.b, random);
      const Difference found = compare_tensors(info, a, info, b, {trial.tolerance, true});
      expect_measures(trial, found);
      expect_places(trial, found);
      if (format.fraction_bits >= 0) expect_argmax(trial, found.argmax.value());
      EXPECT_EQ(judge(found).cause == Cause::none, trial.a == trial.b);
      RaggedStream a_again(format.type, trial.a, random);
      RaggedStream b_again(format.type, trial.b, random);
      EXPECT_EQ(same_bytes(a_again, b_again), trial.a == trial.b);
    }
  }
}

template <class Number>
Difference compare_values(const std::vector<Number>& a, const std::vector<Number>& b, ElementType type = f32,
                          const Tolerance& tolerance = {}) {
  const TensorInfo info{"x", type, {static_cast<std::int64_t>(a.size() * sizeof(Number) / size_of(type))}};
  MemoryStream a_stream(std::as_bytes(std::span(a)));
  MemoryStream b_stream(std::as_bytes(std::span(b)));
  return compare_tensors(info, a_stream, info, b_stream, {tolerance});
}

TEST(Difference, RejectsAStreamThatDoesNotFitItsShape) {
  EXPECT_THROW(compare_values<float>({1, 2}, {1}), std::runtime_error);
  EXPECT_THROW(compare_values<float>({1, 2}, {1, 2, 3}), std::runtime_error);
}

TEST(Difference, CountsComplexAndOpaqueElementsOnce) {
  const Difference complex =
      compare_values<double>({1, 2, 3, 4, 5, 6}, {1, 2, 2, -4, 5, 7}, c128, {.atol = 1});
  EXPECT_THAT(describe(complex), HasSubstr("2 of 3 elements differ (66.7%); 1 beyond atol 1"));
  EXPECT_THAT(describe(complex), HasSubstr("[1]  A 3+4j (0x4008000000000000 0x4010000000000000)  B 2-4j"));
  EXPECT_EQ(complex.max_gap, 8);
  const Difference opaque =
      compare_values<std::uint64_t>({1, 2, 3, 4}, {1, 2, 3, 5}, long_double, {.ulp = 9});
  EXPECT_EQ(opaque.beyond_tolerance, 1);
  EXPECT_THAT(describe(opaque), HasSubstr("[1]  A 0x00000000000000040000000000000003  B"));
}

TEST(Judgement, TellsReorderedSumsFromFaults) {
  std::mt19937_64 random(2);  // NOLINT(bugprone-random-generator-seed)
  std::vector<float> forward, backward;
  for (int i = 0; i < 2000; ++i) {
    std::array<float, 64> terms{};
    for (float& term : terms) term = static_cast<float>(static_cast<std::int64_t>(random())) * 0x1p-63F;
    if (i == 7) terms[63] = -std::accumulate(terms.begin(), terms.end() - 1, 0.0F);  // it cancels
    forward.push_back(std::accumulate(terms.begin(), terms.end(), 0.0F));
    backward.push_back(std::accumulate(terms.rbegin(), terms.rend(), 0.0F));
  }
  const auto cause_after = [&](const std::function<float(float, int)>& change) {
    std::vector<float> changed = backward;
    for (int i = 0; i < std::ssize(changed); ++i) changed[i] = change(changed[i], i);
    return judge(compare_values(forward, changed)).cause;
  };
  const auto to_bf16 = [](float x) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) & 0xFFFF0000);
  };
  EXPECT_GT(compare_values(forward, backward).max_ulps, 1'000'000);
  EXPECT_EQ(cause_after([](float x, int) { return x; }), Cause::noise);
  EXPECT_EQ(cause_after([&](float x, int) { return to_bf16(x); }), Cause::noise);
  EXPECT_EQ(cause_after([&](float x, int) { return to_bf16(x) * 1.000001F; }), Cause::unclear);
  EXPECT_EQ(cause_after([&](float x, int) { return to_bf16(x * 1.2F); }), Cause::fault);
  EXPECT_EQ(cause_after([](float x, int i) { return i == 9 ? x + 20 : x; }), Cause::fault);
  EXPECT_EQ(cause_after([](float x, int i) { return i == 9 ? NAN : x; }), Cause::fault);
  EXPECT_EQ(judge(compare_values<float>({100, 200, 300}, {100, 200, 301})).cause, Cause::fault);
  EXPECT_EQ(judge(compare_values<float>({0, 1}, {-0.0F, 1})).cause, Cause::representation);
}

TEST(Slice, SelectsWhatNestedLoopsSelect) {
  const TensorInfo info{"x", u64, {5, 30, 40}};
  Words all(6000);
  std::iota(all.begin(), all.end(), 0);
  std::mt19937_64 random(3);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 40; ++trial) {
    std::string text;
    Shape shape;
    Words expected{0};
    for (const std::int64_t size : info.shape) {
      const std::uint64_t kind = random() % 3;
      const auto begin = static_cast<std::int64_t>(kind == 0 ? 0 : random() % size);
      const std::int64_t end =
          kind == 0 ? size : begin + 1 + static_cast<std::int64_t>(kind == 1 ? 0 : random() % (size - begin));
      text += text.empty() ? "" : ", ";
      text += kind == 0
                  ? ":"
                  : std::to_string(begin - (trial % 2) * size) + (kind == 1 ? "" : ":" + std::to_string(end));
      if (kind != 1) shape.push_back(end - begin);
      for (const std::uint64_t outer : std::exchange(expected, {})) {
        for (std::int64_t i = begin; i < end; ++i) expected.push_back(outer * size + i);
      }
    }
    EXPECT_EQ(sliced_shape(info.shape, parse_slice(text)), shape) << text;
    MemoryStream wanted(std::as_bytes(std::span(expected)));
    EXPECT_TRUE(same_bytes(
        *slice_stream(std::make_unique<RaggedStream>(u64, all, random), info, parse_slice(text)), wanted))
        << text;
  }
  for (const char* bad : {"", "x", "1,", "::2", "[1", "5", "-6", "3:3", "0,0,0,0", "99999999999999999999:"}) {
    EXPECT_THROW(sliced_shape(info.shape, parse_slice(bad)), std::runtime_error) << bad;
  }
}

TEST(Printable, EscapesWhatATerminalWouldActOn) {
  EXPECT_EQ(printable("a\x1b[2J\n\"é\\"), "a\\x1b[2J\\n\"é\\");
  EXPECT_EQ(printable("\xc2\x9b"), "\\x9b");
  for (const char* text : {"\xff\x1b[m", "a\xe2\x80", "\xf0\x1b\x1b\x1b\x1b", "\x7f"}) {
    EXPECT_THAT(printable(text), ::testing::MatchesRegex("[ -~]+"));
  }
}

}  // namespace
}  // namespace repro::compare
