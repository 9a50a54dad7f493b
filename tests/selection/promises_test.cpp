// What the headers promise, checked without the models.
#include <algorithm>
#include <cmath>

#include "reference/formats.hpp"
#include "reference/ordered_tree.hpp"
#include "tests/selection/selection_testing.hpp"

namespace repro::tests {
namespace {

using namespace cases;
using enum DType;
using reference::row_values;

using SelectionPromises = OnEachDevice<SelectionTest>;
REPRO_RUN_ON_EACH_DEVICE(SelectionPromises);

TEST_P(SelectionPromises, APrefixSumIsTheOrderedSumOfItsPrefix) {
  const SelectionSample sample({PrefixSums{}, 1, 30000});
  const std::vector<double> x = row_values(sample.inputs[0].view(), 0);
  const HostMatrix sums = run(sample)[0];
  for (std::size_t count = 1; count <= x.size(); count += 1 + count / 16) {
    ASSERT_EQ(sums.bits(0, count - 1), reference::ordered_sum(std::span(x).first(count), f32, f32)) << count;
  }
}

TEST_P(SelectionPromises, PrefixSumsOfProbabilitiesNeverFall) {
  SelectionSample sample({PrefixSums{}, 1, 30000, f32, f32, Values::spread});
  for (int col = 0; col < 30000; ++col) {
    sample.inputs[0].set_bits(0, col, sample.inputs[0].bits(0, col) & 0x7FFFFFFF);
  }
  EXPECT_TRUE(std::ranges::is_sorted(row_values(run(sample)[0].view(), 0)));
}

TEST_P(SelectionPromises, TheLowestColumnWinsATie) {
  const auto order_of = [&](SortOrder order) {
    const std::array<float, 8> x{-0.0F, 1, NAN, 0, INFINITY, 1, 0, -INFINITY};
    SelectionSample sample({TopK{8, order}, 1, 8});
    for (int col = 0; col < 8; ++col) sample.inputs[0].set(0, col, x[col]);
    sample.inputs[0].set_bits(0, 6, 0xFFC00001);
    const HostMatrix columns = run(sample)[1];
    std::string digits;
    for (int rank = 0; rank < 8; ++rank) digits += std::to_string(columns.bits(0, rank));
    return digits;
  };
  EXPECT_EQ(order_of(SortOrder::descending), "26415037");
  EXPECT_EQ(order_of(SortOrder::ascending), "70315426");
}

TEST_P(SelectionPromises, ScatteringIgnoresTheOrderOfTheIndicesAndRowsOfZeros) {
  const SelectionSample sample({Scattering{50}, 2000, 9, f64, f64, Values::spread});
  SelectionSample shuffled({Scattering{50}, 5000, 9, f64, f64, Values::spread});
  shuffled.inputs[0].fill(0.0);
  const std::vector<std::int64_t> places = support::random_order(5000, 1);
  for (int row = 0; row < 2000; ++row) {
    shuffled.inputs[1].set_bits(0, places[row], sample.inputs[1].bits(0, row));
    for (int col = 0; col < 9; ++col)
      shuffled.inputs[0].set_bits(places[row], col, sample.inputs[0].bits(row, col));
  }
  EXPECT_TRUE(same_outputs(run(shuffled), run(sample)));
}

TEST_P(SelectionPromises, ScatteringKeepsWhatAChainWouldLose) {
  SelectionSample sample({Scattering{1}, 4096, 1});
  sample.outputs[0].fill(0x1p30);
  sample.inputs[0].fill(1.0);
  sample.inputs[0].set(4095, 0, -0x1p30);
  for (int row = 0; row < 4096; ++row) sample.inputs[1].set_bits(0, row, 0);
  EXPECT_EQ(row_values(run(sample)[0].view(), 0)[0], 4095);
}

// The vectors that Philox's authors publish.
TEST(Philox, GivesTheKnownAnswers) {
  using Words = std::array<std::uint32_t, 4>;
  EXPECT_EQ(reference::philox({}, {}), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(reference::philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, {0xa4093822, 0x299f31d0}),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(SelectionErrors, NameTheCauseAndWriteNothing) {
  const Context cpu = Context::cpu({.threads = 1});
  std::array<float, 8> x{};
  std::array<float, 8> y{};
  std::array<std::int64_t, 8> ids{};
  std::array<std::int32_t, 8> out{};
  y.fill(7);
  out.fill(7);
  const MatrixView in = row_major(x.data(), 2, 4);
  const IndexView two = index_view(ids.data(), 2);
  const IndexView chosen = index_view(out.data(), 2);
  const MatrixView firsts = row_major(y.data(), 2, 1);
  const auto refuses = [](const std::string& text, const std::function<void()>& call) {
    EXPECT_THAT(call, fails_with(Status::invalid_argument, text));
  };
  refuses("no more columns", [&] { top_k(cpu, firsts, in, two); });
  refuses("columns has 3", [&] { top_k(cpu, in, firsts, index_view(out.data(), 3)); });
  refuses("overlaps x", [&] { top_k(cpu, in, row_major(x.data(), 2, 1), chosen); });
  refuses("elements overlap", [&] { top_k(cpu, in, firsts, index_view(out.data(), 2, 0)); });
  refuses("no order 2", [&] { top_k(cpu, in, firsts, chosen, static_cast<SortOrder>(2)); });
  refuses("temperature is -1", [&] { sample(cpu, in, two, two, chosen, {.temperature = -1}); });
  refuses("top_p is 0", [&] { sample(cpu, in, two, two, chosen, {.top_p = 0}); });
  refuses("min_p is 2", [&] { sample(cpu, in, two, two, chosen, {.min_p = 2}); });
  refuses("seeds has 3", [&] { sample(cpu, in, index_view(ids.data(), 3), two, chosen); });
  refuses("positions is null", [&] { sample(cpu, in, two, IndexView{nullptr, IndexType::i64, 2}, chosen); });
  refuses("no columns", [&] { sample(cpu, row_major(x.data(), 2, 0), two, two, chosen); });
  refuses("but out has 1", [&] { scatter_add(cpu, in, two, firsts); });
  refuses("overlaps source", [&] { scatter_add(cpu, in, two, in); });
  refuses("must be i32", [&] { sort_by_expert(cpu, two, {chosen, vector_view(y.data(), 2), firsts}); });
  refuses("must be finite", [&] { variance(cpu, in, vector_view(y.data(), 2), {.correction = NAN}); });
  refuses("no norm 3", [&] { vector_norm(cpu, static_cast<VectorNorm>(3), in, vector_view(y.data(), 2)); });
  const ConstMatrixView too_long{x.data(), f32, 2, (1 << 23) + 1, 0, 0};
  EXPECT_THAT([&] { sample(cpu, too_long, two, two, chosen); },
              fails_with(Status::unsupported, "up to 2^23"));
  EXPECT_THAT(y, ::testing::Each(7));
  EXPECT_THAT(out, ::testing::Each(7));
}

}  // namespace
}  // namespace repro::tests
