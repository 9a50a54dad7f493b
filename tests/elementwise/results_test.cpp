// Each operation against the model, in every type and layout.
#include <numeric>

#include "tests/elementwise/elementwise_testing.hpp"

namespace repro::tests {
namespace {

using cases::OtherInput;
using ElementwiseResults = OnEachDevice<ElementwiseTest>;
REPRO_RUN_ON_EACH_DEVICE(ElementwiseResults);

TEST_P(ElementwiseResults, OfRandomCallsAreTheModels) {
  for (std::uint64_t seed = 0; seed < 1200 && !HasFailure(); ++seed)
    expect_models_result(random_elementwise_spec(seed, seed % 20 == 0 ? 1200 : 40));
}

TEST_P(ElementwiseResults, OfRandomRopesAreTheModels) {
  for (std::uint64_t seed = 0; seed < 200 && !HasFailure(); ++seed)
    expect_models_result(random_rope_spec(seed));
  expect_models_result(RopeSpec{.tokens = 2, .heads = 3, .width = 2056, .pairs = 1024});
  expect_models_result(RopeSpec{.tokens = 70, .heads = 33, .width = 16, .pairs = 8, .in_place = true});
  for (const bool in_place : {false, true})
    expect_models_result(RopeSpec{.tokens = 2, .width = 8, .pairs = 0, .in_place = in_place});
}

TEST_P(ElementwiseResults, OfRandomGathersAreTheModels) {
  for (std::uint64_t seed = 0; seed < 150 && !HasFailure(); ++seed)
    expect_models_result(random_gather_spec(seed, seed % 20 == 0 ? 2500 : 80));
}

// These have several tasks on a CPU, and several runs to a thread on a GPU.
TEST_P(ElementwiseResults, OfLargeCallsAreThoseOfOneThread) {
  const std::int64_t rows = device() == Device::cuda ? 403 : 21;
  const Context alone = Context::cpu({.threads = 1});
  for (const ElementwiseSpec& spec :
       {ElementwiseSpec{Unary::exp, rows, 4099, DType::f16, DType::f16, Values::normal, Storage::packed_rows,
                        Storage::packed_rows},
        {.function = Unary::log, .rows = rows, .cols = 4099, .in_place = true},
        {Unary::cos, rows, 8200, DType::bf16, DType::bf16, Values::any_bits, Storage::packed_rows,
         Storage::packed_rows},
        {Unary::tanh, rows, 4104, DType::f32, DType::f32, Values::normal, Storage::packed_rows,
         Storage::packed_rows},
        {Unary::sin, rows, 4099, DType::f32, DType::bf16, Values::any_bits, Storage::rows,
         Storage::misaligned_rows},
        {Binary::multiply, rows, 4096, DType::bf16, DType::bf16, Values::normal, Storage::rows, Storage::rows,
         OtherInput::column}}) {
    const cases::PlacedCase placed = place(spec, device());
    const cases::PlacedCase on_one_thread = place(spec, Device::cpu);
    placed.run(context());
    on_one_thread.run(alone);
    EXPECT_TRUE(same_outputs(placed.read(), on_one_thread.read())) << placed.description;
  }
}

TEST_P(ElementwiseResults, IgnoreTheCallersRoundingMode) {
  const ElementwiseSpec spec{.function = Binary::pow,
                             .rows = 2,
                             .cols = 50,
                             .values = Values::tiny,
                             .other = OtherInput::number,
                             .number = 1.01};
  const Outputs expected{model_result(spec)};
  const cases::PlacedCase placed = place(spec, device());
  in_each_float_environment([&] {
    placed.run(context());
    EXPECT_TRUE(same_outputs(placed.read(), expected));
  });
}

// x has the even dimensions and y the odd ones, so none can be merged, and out's bit i is one of theirs.
TEST_P(ElementwiseResults, AreBroadcastInEightDimensions) {
  std::vector<float> x(16), y(16), sums(256), expected(256);
  for (int i = 0; i < 16; ++i) {
    y[i] = static_cast<float>((i & 1) | (i & 2) << 1 | (i & 4) << 2 | (i & 8) << 3);
    x[i] = 2 * y[i];
  }
  const Buffer left(device(), std::as_bytes(std::span(x)));
  const Buffer right(device(), std::as_bytes(std::span(y)));
  const Buffer out(device(), std::as_bytes(std::span(sums)));
  binary(context(), Binary::add, tensor_view(left.data(), DType::f32, {2, 1, 2, 1, 2, 1, 2, 1}),
         tensor_view(right.data(), DType::f32, {2, 1, 2, 1, 2, 1, 2}),
         tensor_view(out.data(), DType::f32, {2, 2, 2, 2, 2, 2, 2, 2}));
  out.read(std::as_writable_bytes(std::span(sums)));
  std::iota(expected.begin(), expected.end(), 0.0F);
  EXPECT_EQ(sums, expected);
}

using ElementwiseOnGpu = OnGpu<ElementwiseTest>;

TEST_F(ElementwiseOnGpu, ReachesPastTwoToThe31Elements) {
  constexpr std::int64_t kRows = 32771;
  constexpr std::int64_t kCols = 1 << 16;
  std::vector<float> numbers(kRows);
  for (std::int64_t row = 0; row < kRows; ++row) numbers[row] = static_cast<float>(row % 251);
  const Buffer column(device(), std::as_bytes(std::span(numbers)));
  const Buffer memory(device(), kRows * kCols * sizeof(BFloat16));
  const TensorView out = tensor_view(memory.data(), DType::bf16, {kRows, kCols});
  cast(context(), tensor_view(column.data(), DType::f32, {kRows, 1}), out);
  binary(context(), Binary::add, out, 1.0, out);
  for (const std::int64_t row : {0, 8191, 8192, 16385, 16386, 32767, 32768, 32770}) {
    std::vector<BFloat16> values(kCols);
    memory.read(std::as_writable_bytes(std::span(values)), row * kCols * sizeof(BFloat16));
    const std::uint16_t expected = BFloat16::from_float(numbers[row] + 1).bits;
    EXPECT_EQ(std::ranges::count(values, expected, &BFloat16::bits), kCols) << "in row " << row;
  }
}

TEST_F(ElementwiseOnGpu, GivesNanForRowsThatATableLacks) {
  const std::vector<std::int32_t> rows{1, -1};
  const Buffer indices(device(), std::as_bytes(std::span(rows)));
  const Buffer zeros(device(), std::vector<std::byte>(64));
  const ConstIndexView index_view{indices.data(), IndexType::i32, 2};
  const auto expect_nans = [&](std::int64_t count, const std::function<void(void*)>& call) {
    std::vector<std::uint16_t> bits(count);
    const Buffer out(device(), std::as_bytes(std::span(bits)));
    call(out.data());
    out.read(std::as_writable_bytes(std::span(bits)));
    EXPECT_THAT(bits, ::testing::Each(0x7FFF));
  };
  for (const std::int64_t pairs : {3, 8}) {
    const MatrixView table = row_major(zeros.data(), DType::bf16, 1, pairs);
    expect_nans(2 * pairs, [&](void* out) {
      gather_rows(context(), table, index_view, row_major(out, DType::bf16, 2, pairs));
    });
    expect_nans(4 * pairs, [&](void* out) {
      rope(context(), tensor_view(zeros.data(), DType::bf16, {2, 1, 2 * pairs}), {table, table, index_view},
           tensor_view(out, DType::bf16, {2, 1, 2 * pairs}));
    });
  }
}

}  // namespace
}  // namespace repro::tests
