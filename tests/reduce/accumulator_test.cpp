// Accumulator: its integer against Boost, its rounding against MPFR, and its saved form.
#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <deque>

#include "reference/exact_integer.hpp"
#include "reference/exact_mpfr.hpp"
#include "reference/formats.hpp"
#include "tests/support/reduce_testing.hpp"

namespace repro::tests {
namespace {

using Bytes = std::vector<std::byte>;
using Addends = std::vector<double>;

constexpr double kInf = INFINITY;

// The saved form, written from its definition.
struct Saved {
  reference::Digits digits{};
  std::uint32_t specials = 0;
  std::uint32_t version = 1;

  [[nodiscard]] Bytes bytes() const {
    Bytes result;
    for (const char letter : std::string_view("REPROACC")) result.push_back(static_cast<std::byte>(letter));
    const auto append = [&](std::uint32_t word) {
      for (int shift = 0; shift < 32; shift += 8) result.push_back(static_cast<std::byte>(word >> shift));
    };
    append(version);
    append(specials);
    for (const std::uint32_t digit : digits) append(digit);
    std::uint32_t crc = 0xFFFFFFFF;
    for (std::size_t bit = 0; bit < 8 * result.size(); ++bit) {
      const bool differs = ((crc ^ std::to_integer<std::uint32_t>(result[bit / 8]) >> bit % 8) & 1) != 0;
      crc = differs ? crc >> 1 ^ 0xEDB88320 : crc >> 1;
    }
    append(~crc);
    return result;
  }
};

Bytes saved_dot(const Addends& x, const Addends& y, int doublings = 0) {
  return Saved{reference::exact_digits(x, y, doublings)}.bytes();
}

::testing::AssertionResult same_bytes(const Bytes& actual, const Bytes& expected) {
  if (actual == expected) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << "they differ from byte " << std::ranges::mismatch(actual, expected).in1 - actual.begin();
}

Accumulator sum_of(const Addends& terms) {
  Accumulator total;
  for (const double term : terms) total.add(term);
  return total;
}

std::uint64_t rounded_bits(const Accumulator& total, DType output) {
  std::uint64_t bits = 0;
  total.round({&bits, output});
  return bits;
}

// Calls `visit` with the bits as a value of their own C++ type.
template <class Visit>
void as_element(std::uint64_t bits, DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::f16: return visit(Float16{static_cast<std::uint16_t>(bits)});
    case DType::bf16: return visit(BFloat16{static_cast<std::uint16_t>(bits)});
    case DType::f32: return visit(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    default: return visit(std::bit_cast<double>(bits));
  }
}

constexpr std::array kFiniteValues{Values::full_precision, Values::whole_range, Values::least,
                                   Values::greatest,       Values::near_two,    Values::sparse};

TEST(Accumulator, HoldsTheIntegerOfValuesAndProductsOfAnyTypes) {
  for (const DType left : kAllTypes) {
    for (const DType right : kAllTypes) {
      for (const Values values : kFiniteValues) {
        support::RandomValues lefts(values, left, 1);
        support::RandomValues rights(values, right, 2);
        Accumulator total;
        Addends x;
        Addends y;
        for (int i = 0; i < 100; ++i) {
          const std::uint64_t first = lefts.next();
          const std::uint64_t second = rights.next();
          const bool is_product = i % 3 != 0;
          as_element(first, left, [&](auto value) {
            if (!is_product) return total.add(value);
            as_element(second, right, [&](auto factor) { total.add_product(value, factor); });
          });
          x.push_back(reference::value_of(first, left));
          y.push_back(is_product ? reference::value_of(second, right) : 1);
        }
        SCOPED_TRACE(::testing::Message() << name(left) << " by " << name(right) << ", " << name(values));
        EXPECT_TRUE(same_bytes(total.save(), saved_dot(x, y)));
        EXPECT_EQ(Accumulator::load(total.save()), total);
        EXPECT_EQ(total.round<Float16>().bits, reference::exact_dot(x, y, DType::f16));
        EXPECT_EQ(total.round<BFloat16>().bits, reference::exact_dot(x, y, DType::bf16));
        EXPECT_EQ(std::bit_cast<std::uint32_t>(total.round<float>()), reference::exact_dot(x, y, DType::f32));
        EXPECT_EQ(std::bit_cast<std::uint64_t>(total.round<double>()),
                  reference::exact_dot(x, y, DType::f64));
      }
    }
  }
}

// The tie lies at every position within a digit, and what breaks it at any distance below.
TEST(Accumulator, RoundsTiesAtEveryExponent) {
  for (const DType output : kAllTypes) {
    const reference::Format format = reference::format_of(output);
    for (int exponent = format.least_exponent() - format.fraction_bits; exponent <= format.bias();
         ++exponent) {
      const int last_place = std::max(exponent, format.least_exponent()) - format.fraction_bits;
      for (const double nudge : {0.0, 1.0, -1.0}) {
        const double sign = exponent % 3 == 0 ? -1 : 1;
        const Addends x{sign * std::ldexp(1, exponent), sign * std::ldexp(1, last_place),
                        std::ldexp(nudge, last_place)};
        const Addends y{1, exponent % 2 == 0 ? 0.5 : 1.5, std::ldexp(1, -2 - std::abs(exponent) * 7 % 300)};
        Accumulator total;
        for (std::size_t i = 0; i < x.size(); ++i) total.add_product(x[i], y[i]);
        ASSERT_EQ(rounded_bits(total, output), reference::exact_dot(x, y, output))
            << name(output) << " at 2^" << exponent << ", nudged by " << nudge;
      }
    }
  }
}

TEST(Accumulator, IgnoresTheCallersFloatingPointEnvironment) {
  const Addends terms{0x1p-1074, 0x3p-149, 0x1p-151};
  in_each_float_environment([&] {
    Accumulator total = sum_of(terms);
    total.add(0x1p-149F);
    total.merge(sum_of({-0x1p-149}));
    EXPECT_EQ(std::bit_cast<std::uint32_t>(total.round<float>()), 3U);
    total.merge(sum_of({-0x3p-149, -0x1p-151}));
    EXPECT_EQ(std::bit_cast<std::uint64_t>(total.round<double>()), 1U);
  });
}

TEST(Accumulator, KeepsInfinitiesAndNans) {
  for (const auto& [terms, specials] : {std::pair<Addends, std::uint32_t>{{5, kInf, -DBL_MAX}, 1},
                                        {{-kInf, 5, -kInf}, 2},
                                        {{kInf, 5, -kInf}, 3},
                                        {{5, -NAN}, 3}}) {
    Accumulator merged;
    for (const double term : terms) merged.merge(sum_of({term}));
    const Bytes expected = Saved{.specials = specials}.bytes();
    for (const Accumulator& total : {sum_of(terms), merged, Accumulator::load(expected)}) {
      EXPECT_TRUE(same_bytes(total.save(), expected));
      EXPECT_EQ(total, merged);
      for (const DType output : kAllTypes)
        EXPECT_EQ(rounded_bits(total, output), reference::exact_sum(terms, output));
    }
  }
  Accumulator product;
  product.add_product(kInf, 0.0);
  EXPECT_EQ(product, sum_of({NAN}));
}

TEST(Accumulator, ComparesSumsBeforeRounding) {
  EXPECT_EQ(sum_of({1, 2, -3, -0.0}), Accumulator());
  EXPECT_EQ(sum_of({0x1p32, -1}), sum_of({0x1p32 - 1}));
  EXPECT_NE(sum_of({1, 0x1p-1074}), sum_of({1}));
  EXPECT_NE(sum_of({INFINITY}), sum_of({-INFINITY}));
  EXPECT_NE(sum_of({NAN}), Accumulator());
}

TEST(Accumulator, KeepsTheLeastProductThroughMergeAndLoad) {
  Accumulator least;
  least.add_product(0x1p-1074, 0x1p-1074);
  Accumulator merged;
  merged.merge(least);
  EXPECT_EQ(merged, least);
  EXPECT_EQ(Accumulator::load(least.save()), least);
}

TEST(Accumulator, CarriesThroughEveryDigitUntilItIsFull) {
  for (const double sign : {1, -1}) {
    // Just under 2^2048, and no digit is zero.
    const Addends x{sign * DBL_MAX, -sign * 0x1p-1074};
    const Addends y{DBL_MAX, 0x1p-1074};
    Accumulator total;
    for (std::size_t i = 0; i < x.size(); ++i) total.add_product(x[i], y[i]);
    for (int doublings = 1; doublings <= 2170 - 2048; ++doublings) {
      total.merge(total);
      ASSERT_TRUE(same_bytes(total.save(), saved_dot(x, y, doublings))) << doublings;
    }
    const Accumulator full = total;
    EXPECT_THAT([&] { total.merge(full); }, fails_with(Status::invalid_argument, "2^2170"));
    EXPECT_EQ(total, full);
    EXPECT_EQ(total.round<double>(), sign * INFINITY);
    total.merge(Accumulator::load(saved_dot({-x[0], -x[1]}, y, 2170 - 2048)));
    EXPECT_EQ(total, Accumulator());
  }
}

TEST(SavedAccumulator, OfVersionOneAlwaysLoads) {
  constexpr std::string_view kHex =
      "524550524f41434301000000000000000500000000000000000000000000000000000000000000000000000000000000"
      "000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000"
      "000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000"
      "000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000"
      "000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000"
      "00000000000000000000000000000000000000000000000000000000000000000000000000a099999999999901000000"
      "000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000"
      "000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000000"
      "00000000000000000000000000000000000040a6f87f37bc81feffffffffffffffffffffffffffffffffffffffffffff"
      "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
      "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff"
      "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff483aa57c";
  Bytes frozen;
  for (std::size_t i = 0; i < kHex.size(); i += 2) {
    frozen.push_back(static_cast<std::byte>(std::stoi(std::string(kHex.substr(i, 2)), nullptr, 16)));
  }
  Accumulator expected = sum_of({0.1, -1e300});
  expected.add_product(0x1p-1074, 0x5p-1074);
  EXPECT_EQ(Accumulator::load(frozen), expected);
  EXPECT_TRUE(same_bytes(expected.save(), frozen));
}

void expect_refusal(const Bytes& bytes, const std::string& text, Status status = Status::invalid_argument) {
  EXPECT_THAT([&] { Accumulator::load(bytes); }, fails_with(status, text));
}

TEST(SavedAccumulator, IsRefusedAtAnyOtherLengthOrWithAnyBitFlipped) {
  const Bytes whole = sum_of({0.1, -1e300}).save();
  for (std::size_t size = 0; size < whole.size() + 9; ++size) {
    Bytes resized = whole;
    resized.resize(size);
    if (size != whole.size()) expect_refusal(resized, std::to_string(size) + " bytes");
  }
  for (std::size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    Bytes flipped = whole;
    flipped[bit / 8] ^= std::byte{1} << bit % 8;
    expect_refusal(flipped, bit < 64 ? "not a saved accumulator" : "damaged");
  }
}

TEST(SavedAccumulator, IsRefusedIfNoReleaseSoFarWroteIt) {
  expect_refusal(Saved{.version = 2}.bytes(), "version 2", Status::unsupported);
  expect_refusal(Saved{.version = 0}.bytes(), "version 0");
  expect_refusal(Saved{.specials = 4}.bytes(), "flags are 4");
  expect_refusal(Saved{.digits = {1}, .specials = 1}.bytes(), "has digits");
  for (const std::uint32_t top : {0x7FFFFFFFU, 0x80000000U}) {
    Saved beyond_limit;
    beyond_limit.digits.back() = top;
    expect_refusal(beyond_limit.bytes(), "2^2170");
  }
}

class AccumulatedArrays : public OnEachDevice<DeviceTest> {
 protected:
  // Elements [first, end) of a sum or dot.
  [[nodiscard]] Accumulator shard(const PlacedReduction& placed, Reduction operation, std::int64_t first,
                                  std::int64_t end) const {
    const auto part = [&](const VectorView& whole) -> ConstVectorView {
      return {static_cast<std::byte*>(whole.data) + first * whole.stride * size_of(whole.dtype), whole.dtype,
              end - first, whole.stride};
    };
    Accumulator total;
    if (operation == Reduction::dot) {
      total.add_products(context(), part(placed.x()), part(placed.y()));
    } else {
      total.add(context(), part(placed.x()));
    }
    return total;
  }
};
REPRO_RUN_ON_EACH_DEVICE(AccumulatedArrays);

TEST_P(AccumulatedArrays, HoldTheIntegerOfTheirTerms) {
  std::uint64_t turn = 0;
  for (const Reduction operation : {Reduction::sum, Reduction::dot}) {
    for (const DType input : kAllTypes) {
      for (const Values values : kFiniteValues) {
        for (const int length : {0, 1, 77, 4100}) {
          const Storage storage = kReductionStorages[++turn % 7];
          const ReductionSample sample({operation, length, 1, input, DType::f64, values, false, storage});
          const Addends y =
              operation == Reduction::dot ? reference::row_values(sample.y.view(), 0) : Addends(length, 1);
          EXPECT_TRUE(same_bytes(shard(PlacedReduction(sample, device()), operation, 0, length).save(),
                                 saved_dot(reference::row_values(sample.x.view(), 0), y)))
              << describe(sample.spec);
        }
      }
    }
  }
}

TEST_P(AccumulatedArrays, GiveOneSumForAnyShardsMergedInAnyOrder) {
  constexpr std::int64_t kLength = 100'003;
  std::mt19937_64 engine(1);
  for (const Reduction operation : {Reduction::sum, Reduction::dot}) {
    for (const DType input : kAllTypes) {
      const ReductionSample sample(
          {operation, kLength, 1, input, DType::f64, Values::whole_range, /*cancel=*/true});
      const PlacedReduction placed(sample, device());
      const Accumulator whole = shard(placed, operation, 0, kLength);
      EXPECT_EQ(rounded_bits(whole, DType::f64), expected_result(sample, Mode::exact).bits(0, 0))
          << describe(sample.spec);
      for (const int count : {2, 3, 8, 50}) {
        std::vector<std::int64_t> cuts{0, kLength};
        for (int i = 1; i < count; ++i) cuts.push_back(static_cast<std::int64_t>(engine() % kLength));
        std::ranges::sort(cuts);
        std::deque<Accumulator> shards;
        for (const std::int64_t i : support::random_order(count, engine()))
          shards.push_back(shard(placed, operation, cuts[i], cuts[i + 1]));
        // Each travels as it would between machines.
        while (shards.size() > 1) {
          const Bytes sent = shards.back().save();
          shards.pop_back();
          shards[engine() % shards.size()].merge(Accumulator::load(sent));
        }
        EXPECT_EQ(shards.front(), whole) << count << " shards of " << describe(sample.spec);
      }
    }
  }
}

// Every term has all its bits set, in the same digits.
TEST_P(AccumulatedArrays, CarryLongRunsOfTheLargestNumber) {
  constexpr int kLog2Length = 22;
  for (const DType input : kAllTypes) {
    const std::uint64_t largest = reference::format_of(input).infinity() - 1;
    const double value = reference::value_of(largest, input);
    const Buffer element(device(), std::as_bytes(std::span(&largest, 1)));
    const ConstVectorView repeated{element.data(), input, 1 << kLog2Length, 0};
    Accumulator total;
    total.add(context(), repeated);
    total.add_products(context(), repeated, repeated);
    EXPECT_TRUE(same_bytes(total.save(), saved_dot({value, value}, {1, value}, kLog2Length))) << name(input);
  }
}

TEST_P(AccumulatedArrays, KeepInfinitiesAndNans) {
  for (const Reduction operation : {Reduction::sum, Reduction::dot}) {
    for (const DType input : kAllTypes) {
      for (std::uint64_t seed = 0; seed < 20; ++seed) {
        const ReductionSample sample(
            {.operation = operation, .length = 150, .input = input, .values = Values::special, .seed = seed});
        EXPECT_EQ(rounded_bits(shard(PlacedReduction(sample, device()), operation, 0, 150), DType::f32),
                  expected_result(sample, Mode::exact).bits(0, 0))
            << describe(sample.spec);
      }
    }
  }
}

TEST_P(AccumulatedArrays, ThatAreRefusedLeaveTheSumAsItWas) {
  const ReductionSample sample({Reduction::dot, 9});
  const PlacedReduction placed(sample, device());
  const VectorView x = placed.x();
  Accumulator total = sum_of({7});
  const auto refused = [](const std::string& text) { return fails_with(Status::invalid_argument, text); };
  EXPECT_THAT([&] { total.add(context(), {nullptr, x.dtype, 9}); }, refused("x is null"));
  EXPECT_THAT([&] { total.add(context(), {x.data, x.dtype, -1}); }, refused("cannot be negative"));
  EXPECT_THAT([&] { total.add_products(context(), x, {x.data, x.dtype, 8}); }, refused("but y has 8"));
  EXPECT_THAT([&] { total.add_products(context(), x, {x.data, DType::f16, 9}); }, refused("but y is f16"));
  EXPECT_THAT([&] { total.round({nullptr, DType::f32}); }, refused("out is null"));
  EXPECT_EQ(total, sum_of({7}));
}

}  // namespace
}  // namespace repro::tests
