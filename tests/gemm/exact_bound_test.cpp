// Inputs that aim at the bound by which an exact GEMM accepts an estimate.
#include <bit>
#include <cmath>
#include <limits>
#include <set>

#include "reference/exact_mpfr.hpp"
#include "tests/support/exact_gemm_testing.hpp"

namespace repro::tests {
namespace {

using ExactGemmBound = OnEachDevice<ExactGemmTest>;
REPRO_RUN_ON_EACH_DEVICE(ExactGemmBound);

// Those whose elements can lie far below their neighbours.
std::vector<Pairing> wide_pairings() {
  std::vector<Pairing> pairings = exact_pairings();
  std::erase_if(pairings, [](const Pairing& pairing) { return size_of(pairing.a) == 1; });
  return pairings;
}

double epsilon_of(DType dtype) { return std::ldexp(1, -reference::format_of(dtype).fraction_bits); }

double greatest_value(DType dtype) {
  if (dtype == DType::i8) return 127;
  return dtype == DType::e4m3 ? 448 : reference::value_of(reference::format_of(dtype).infinity() - 1, dtype);
}

// An output before its rounding, as a sum of products, and the tie next to where it starts.
class TieSeeker {
 public:
  TieSeeker(std::vector<double> row, std::vector<double> column, reference::Epilogue epilogue, DType output)
      : row_(std::move(row)), column_(std::move(column)), epilogue_(epilogue) {
    rounded_ = reference::value_of(reference::exact_gemv_element(row_, column_, epilogue_, output), output);
    if (!has_tie()) return;
    // The tie is no double if the output is f64, so it is subtracted in two parts.
    const double half_ulp = std::ldexp(epsilon_of(output) / 2, reference::exponent_in(output, rounded_));
    add(-rounded_, 1 / epilogue_.alpha);
    add(-std::copysign(half_ulp, rounded_), 1 / epilogue_.alpha);
  }

  [[nodiscard]] bool has_tie() const { return std::isnormal(rounded_); }
  [[nodiscard]] double magnitude() const { return std::abs(rounded_); }

  // The output less the tie.
  [[nodiscard]] double excess() const {
    return std::bit_cast<double>(reference::exact_gemv_element(row_, column_, epilogue_, DType::f64));
  }

  void add(double x, double y) {
    row_.push_back(x);
    column_.push_back(y);
  }

 private:
  std::vector<double> row_;
  std::vector<double> column_;
  reference::Epilogue epilogue_;  // alpha is a power of two
  double rounded_;
};

struct TieCounts {
  int exact = 0;
  int near = 0;  // within one part in 2^60

  void count(const TieSeeker& seeker) {
    const double distance = std::abs(seeker.excess());
    exact += distance == 0 ? 1 : 0;
    near += distance > 0 && distance <= 0x1p-60 * seeker.magnitude() ? 1 : 0;
  }
};

// After the random part of K, each column of b has a place of its own for each of these weights. The elements
// of a that meet them move each output on to a tie, and the last one a hair to either side, or not at all.
constexpr std::array kSteeringWeights{1.0, 1.0, 1.0, 0x1p-12, 0x1p-24, 0x1p-24, 0x1p-24};

Sample steered_to_ties(SampleSpec spec, TieCounts& counts) {
  const std::int64_t random_k = spec.k;
  const std::int64_t steps = std::ssize(kSteeringWeights);
  spec.k += steps * spec.n;
  Sample sample(spec);
  // The factor brings the outputs near the top of f16, whose products end at 2^-48.
  set_each(sample.a, [&](auto i, auto k) { return k < random_k ? 1024 * value_at(sample.a, i, k) : 0; });
  set_each(sample.b, [&](auto k, auto j) {
    if (k < random_k) return value_at(sample.b, k, j);
    return (k - random_k) / steps == j ? kSteeringWeights[(k - random_k) % steps] : 0;
  });
  std::mt19937_64 engine(spec.seed);
  for (std::int64_t index = 0; index < spec.m * spec.n; ++index) {
    const auto [i, j] = std::div(index, spec.n);
    std::vector<double> row = reference::row_values(sample.a.view(), i);
    std::vector<double> column = reference::row_values(sample.b.view().transposed(), j);
    row.resize(random_k);
    column.resize(random_k);
    TieSeeker seeker(row, column, {}, spec.output);
    if (!seeker.has_tie()) continue;
    const int depth = 61 + static_cast<int>(engine() % (spec.input == DType::f16 ? 1 : 40));
    const double hair = (static_cast<double>(engine() % 3) - 1) * std::ldexp(seeker.magnitude(), -depth);
    for (std::int64_t step = 0; step < steps; ++step) {
      const std::int64_t k = random_k + j * steps + step;
      sample.a.set(i, k, (step + 1 < steps ? -seeker.excess() : hair) / kSteeringWeights[step]);
      seeker.add(value_at(sample.a, i, k), kSteeringWeights[step]);
    }
    counts.count(seeker);
  }
  return sample;
}

TEST_P(ExactGemmBound, TinyElementsDecideResultsAtAndNextToTies) {
  std::uint64_t seed = 0;
  for (const Pairing& pairing : wide_pairings()) {
    for (const DType output : kExactOutputs) {
      TieCounts counts;
      for (const Values values : {Values::full_precision, Values::fine_normal}) {
        const SampleSpec spec =
            exact_spec(pairing, output, {.m = 9, .n = 7, .k = 30, .values = values, .seed = ++seed});
        expect_mpfrs_bits_both_ways(steered_to_ties(spec, counts));
      }
      EXPECT_GE(counts.exact, 20) << name(pairing.a) << " into " << name(output);
      EXPECT_GE(counts.near, 20) << name(pairing.a) << " into " << name(output);
    }
  }
}

// An f64 bias takes one output of each column to a tie, or as near as its 53 bits can.
TEST_P(ExactGemmBound, TheEpilogueDecidesResultsAtAndNextToTies) {
  for (const DType output : kExactOutputs) {
    TieCounts counts;
    for (const Pairing& pairing : exact_pairings()) {
      for (const double beta : {0.0, -1.7e-5}) {
        Sample sample(exact_spec(pairing, output,
                                 {.m = 3,
                                  .n = 24,
                                  .k = 20,
                                  .values = Values::full_precision,
                                  .alpha = -0.125,
                                  .beta = beta,
                                  .bias = DType::f64}));
        for (std::int64_t j = 0; j < sample.spec.n; ++j) {
          TieSeeker seeker(reference::row_values(sample.a.view(), j % 3),
                           reference::row_values(sample.b.view().transposed(), j),
                           {sample.spec.alpha, beta, value_at(sample.c, j % 3, j)}, output);
          if (!seeker.has_tie()) continue;
          sample.bias.set(0, j, -seeker.excess());
          seeker.add(-seeker.excess(), 1 / sample.spec.alpha);
          counts.count(seeker);
        }
        expect_mpfrs_bits(sample);
      }
    }
    EXPECT_GE(counts.exact, 100) << name(output);
    EXPECT_GE(counts.near, 100) << name(output);
  }
}

// A row is a tie, less 256 t, plus 264 elements t. Each pair of rows halves t, so wherever a conversion stops
// keeping bits, some row loses nearly the most that it can from every element, all in one direction. The
// estimate then lies on the wrong side of the tie by nearly the whole bound.
TEST_P(ExactGemmBound, DroppedElementsThatAllPullOneWayCrossATie) {
  for (const Pairing& pairing : wide_pairings()) {
    for (const DType output :
         pairing.a == pairing.b ? std::set{pairing.a, DType::f32} : std::set{DType::f32}) {
      const int halvings = reference::format_of(output).fraction_bits + 36;
      Sample sample(exact_spec(pairing, output, {.m = 2 * halvings, .n = 2, .k = 267}));
      set_each(sample.a, [&](auto i, auto k) {
        const double t = std::ldexp(i % 2 == 0 ? 1 - 0x1p-7 : 0x1p-7 - 1, 5 - static_cast<int>(i / 2));
        return k == 0 ? 0x1p14 : k == 1 ? 0x1p13 * epsilon_of(output) : k == 2 ? -256 * t : t;
      });
      set_each(sample.b, [](auto, auto j) { return j == 0 ? 1 : -0.5; });
      expect_mpfrs_bits_both_ways(sample);
    }
  }
}

// The products are 256 ones, the rest of a tie, -3584 t, and 3838 of nearly t. Each row halves t, so in some
// row an f64 sum of the ones loses nearly half a unit at every later step, and stays below the tie.
TEST_P(ExactGemmBound, RoundingsThatAllPullOneWayCrossATie) {
  for (const DType input : {DType::bf16, DType::f32}) {
    Sample sample(exact_spec({input, input}, DType::f32, {.m = 12, .n = 1, .k = 4096}));
    set_each(sample.a, [](auto i, auto k) {
      const double t = std::ldexp(1, -18 - static_cast<int>(i));
      return k < 256 ? 1 : k == 256 ? 0x1p-8 : k == 257 ? -3584 * t : t * (1 - 0x1p-7);
    });
    set_each(sample.b, [](auto k, auto) { return k < 256 ? 1 : k == 256 ? 0x1p-8 : 0x1p-24; });
    expect_mpfrs_bits_both_ways(sample);
  }
}

// Parallel lines reach the limit of Cauchy and Schwarz, and these norms lie all over a binade.
TEST_P(ExactGemmBound, ParallelLinesGiveTheLargestIntegerProducts) {
  for (const Pairing& pairing : exact_pairings()) {
    const auto entry = [](DType dtype, std::int64_t line) {
      const double top = dtype == DType::i8 ? 128 : 2 - epsilon_of(dtype);
      return (line % 2 == 0 ? -top : top) * (1 - static_cast<double>(line - line % 2) / 14);
    };
    for (const int k : {1, 2, 3, 4, 15, 16, 17, 63, 64, 256}) {
      for (const DType output : {k % 2 == 0 ? DType::f32 : DType::bf16, DType::f64}) {
        Sample sample(exact_spec(pairing, output, {.m = 8, .n = 8, .k = k}));
        set_each(sample.a, [&](auto i, auto) { return entry(pairing.a, i); });
        set_each(sample.b, [&](auto, auto j) { return entry(pairing.b, j); });
        expect_mpfrs_bits(sample);
      }
    }
  }
}

// Equal elements have equal residues, whose products pass 2^31 if they are summed in one piece.
TEST_P(ExactGemmBound, HoldsForKPast131072WithTheLargestValues) {
  for (const DType input : {DType::i8, DType::e4m3, DType::bf16, DType::f32, DType::f64}) {
    Sample sample(exact_spec({input, input}, DType::f64,
                             {.m = 2, .n = 2, .k = 270'001, .values = Values::greatest, .alpha = 0x1p-1040}));
    if (input != DType::f64) sample.spec.alpha = 1;
    for (std::int64_t k = 0; k < sample.spec.k; ++k) {
      sample.a.set(0, k, greatest_value(input));
      sample.a.set_bits(1, k, sample.a.bits(1, 0));
      sample.b.set(k, 0, -greatest_value(input));
    }
    expect_mpfrs_bits(sample);
  }
}

class ExactGemmStructure : public OnEachDevice<ExactGemmTest> {
 protected:
  static constexpr std::int64_t kSize = 16;

  // `shape` changes a random sample of each float type that has a wide range.
  void expect_mpfrs_bits_after(std::int64_t k, const std::function<void(Sample&)>& shape) const {
    for (const DType input : kExactOutputs) {
      for (const DType output : std::set{input, DType::f32}) {
        Sample sample(exact_spec({input, input}, output,
                                 {.m = kSize, .n = kSize, .k = k, .values = Values::fine_normal}));
        shape(sample);
        expect_mpfrs_bits_both_ways(sample);
      }
    }
  }

  // An exponent from all over the type's range.
  static int wild_exponent(DType dtype, std::int64_t index) {
    const int reach = reference::format_of(dtype).bias() - 3;
    return static_cast<int>(index * 7 % kSize * 2 * reach / (kSize - 1)) - reach;
  }
};
REPRO_RUN_ON_EACH_DEVICE(ExactGemmStructure);

TEST_P(ExactGemmStructure, Outliers) {
  for (const double factor : {100.0, 0x1p13, 0x1p60}) {
    expect_mpfrs_bits_after(100, [&](Sample& sample) {
      set_each(sample.a,
               [&](auto i, auto k) { return value_at(sample.a, i, k) * (k == 5 * i ? factor : 1); });
      // In these columns the outliers set the scale, and add nothing.
      set_each(sample.b,
               [&](auto k, auto j) { return k % 5 == 0 && j % 2 == 0 ? 0 : value_at(sample.b, k, j); });
    });
  }
}

// The products overflow and underflow too.
TEST_P(ExactGemmStructure, LinesOfWildlyDifferentScale) {
  expect_mpfrs_bits_after(40, [](Sample& sample) {
    const DType type = sample.spec.input;
    set_each(sample.a,
             [&](auto i, auto k) { return std::ldexp(value_at(sample.a, i, k), wild_exponent(type, i)); });
    set_each(sample.b,
             [&](auto k, auto j) { return std::ldexp(value_at(sample.b, k, j), wild_exponent(type, j)); });
  });
}

TEST_P(ExactGemmStructure, ScalesAlongKThatUndoEachOther) {
  expect_mpfrs_bits_after(40, [](Sample& sample) {
    const DType type = sample.spec.input;
    set_each(sample.a,
             [&](auto i, auto k) { return std::ldexp(value_at(sample.a, i, k), wild_exponent(type, k)); });
    set_each(sample.b,
             [&](auto k, auto j) { return std::ldexp(value_at(sample.b, k, j), -wild_exponent(type, k)); });
  });
}

TEST_P(ExactGemmStructure, TheIdentityReturnsEveryElement) {
  expect_mpfrs_bits_after(kSize, [](Sample& sample) {
    sample.a.fill(Values::whole_range, 3);
    set_each(sample.b, [](auto k, auto j) { return k == j ? 1 : 0; });
  });
}

TEST_P(ExactGemmStructure, SparseAndZeroLines) {
  expect_mpfrs_bits_after(40, [](Sample& sample) {
    sample.b.fill(Values::sparse, 3);
    set_each(sample.a, [&](auto i, auto k) {
      return i % 4 == 0 || (i + k) % 8 != 0 ? -0.0 : value_at(sample.a, i, k);
    });
  });
}

// Hadamard's matrix with scaled rows: all but the diagonal cancels.
TEST_P(ExactGemmStructure, OrthogonalLines) {
  expect_mpfrs_bits_after(64, [](Sample& sample) {
    const auto sign = [](std::uint64_t i, std::uint64_t k) { return std::popcount(i & k) % 2 == 0 ? 1 : -1; };
    set_each(sample.a, [&](auto i, auto k) { return sign(i, k) * value_at(sample.a, i, 0); });
    set_each(sample.b, [&](auto k, auto j) { return sign(j, k) * value_at(sample.b, 0, j); });
  });
}

// The second half of K undoes the first. Half of the rows keep one tiny product.
TEST_P(ExactGemmStructure, TotalCancellation) {
  for (const Values values : {Values::fine_normal, Values::whole_range, Values::greatest}) {
    expect_mpfrs_bits_after(41, [&](Sample& sample) {
      sample.a.fill(values, 5);
      set_each(sample.a, [&](auto i, auto k) {
        return k < 20 ? value_at(sample.a, i, k) : -value_at(sample.a, i, k - 20);
      });
      set_each(sample.b, [&](auto k, auto j) { return value_at(sample.b, k % 20, j); });
      for (std::int64_t i = 0; i < kSize; ++i) sample.a.set_bits(i, 40, i % 2);
    });
  }
}

// The greatest value, plus half a unit in its last place, and a hair. Likewise around half the least value.
TEST_P(ExactGemmStructure, TheEdgesOfOverflowAndUnderflow) {
  expect_mpfrs_bits_after(3, [](Sample& sample) {
    const DType type = sample.spec.input;
    const double least = reference::value_of(1, type);
    const double half_ulp = std::ldexp(epsilon_of(type) / 2, reference::format_of(type).bias());
    set_each(sample.a, [&](auto i, auto k) {
      const double hair = static_cast<double>(i % 3 - 1) * least;
      return (i < 8 ? 1 : -1) * (i % 2 == 0 ? std::array{greatest_value(type), half_ulp, hair}[k]
                                            : std::array{least, 0.0, hair}[k]);
    });
    set_each(sample.b, [&](auto k, auto j) { return k == 2 ? least : 0.25 * static_cast<double>(j); });
  });
}

TEST_P(ExactGemmStructure, NanAndInfinityStayInTheirLines) {
  expect_mpfrs_bits_after(40, [](Sample& sample) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    sample.a.set(1, 39, std::nan(""));
    sample.a.set(2, 0, kInfinity);
    sample.a.set(3, 7, kInfinity);
    sample.a.set(3, 8, -kInfinity);
    sample.a.set(4, 20, 0);
    sample.b.set(0, 5, 0);
    sample.b.set(20, 6, -kInfinity);
    // However little of it a conversion keeps, it is not zero.
    sample.b.set_bits(0, 7, 1);
  });
}

}  // namespace
}  // namespace repro::tests
