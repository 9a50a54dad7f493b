#include "reference/elementwise/q8_0.hpp"

#include "tests/elementwise/elementwise_testing.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

constexpr std::array kQ8ValueTypes{DType::f32, DType::f16, DType::bf16};

class Q8Rows : public OnEachDevice<ElementwiseTest> {
 protected:
  // Runs the call on copies on the device, and gives what it made of `out`.
  HostMatrix on_device(const HostMatrix& in, HostMatrix out, const auto& call) const {
    const Buffer input(device(), in.bytes());
    const Buffer output(device(), out.bytes());
    call(in.view_in(input.data()), out.view_in(output.data()));
    output.read(out.bytes());
    return out;
  }

  void expect_models_blocks(const HostMatrix& x, const std::vector<std::int64_t>& rows, std::int64_t room,
                            bool is_indexed) const {
    HostMatrix expected(DType::i8, room, x.view().cols / 32 * 34, Storage::misaligned_rows);
    const Buffer indices(device(), std::as_bytes(std::span(rows)));
    QuantiseOptions options;
    if (is_indexed) options.rows = ConstIndexView{indices.data(), IndexType::i64, std::ssize(rows)};
    const HostMatrix actual = on_device(x, expected, [&](const MatrixView& values, const MatrixView& blocks) {
      quantise_q8_0(context(), values, blocks, options);
    });
    reference::quantise_q8_0(x.view(), rows, expected.view());
    EXPECT_TRUE(same_bits(actual, expected));
  }
};
REPRO_RUN_ON_EACH_DEVICE(Q8Rows);

TEST_P(Q8Rows, QuantiseAsTheModelDoes) {
  for (const DType dtype : kQ8ValueTypes) {
    for (const Values values : kAllValues) {
      for (const Storage storage : {Storage::rows, Storage::reversed}) {
        HostMatrix x(dtype, 3, 1056, storage);
        x.fill(values, 7);
        expect_models_blocks(x, {0, 1, 2}, 3, false);
      }
    }
  }
}

TEST_P(Q8Rows, RoundTiesAwayFromZero) {
  HostMatrix x(DType::f32, 1, 32, Storage::rows);
  for (int i = 0; i < 32; ++i) x.set(0, i, i == 0 ? 127 : i - 16.5);
  x.set(0, 1, 0x1.fffffep-2);
  expect_models_blocks(x, {0}, 1, false);
}

TEST_P(Q8Rows, GoWhereTheirIndicesSay) {
  HostMatrix x(DType::f32, 70, 1024, Storage::rows);
  x.fill(kAllValues[0], 3);
  std::vector<std::int64_t> rows(70);
  for (int i = 0; i < 70; ++i) rows[i] = i * 37 % 101 - 5;  // Some lie outside.
  expect_models_blocks(x, rows, 90, true);
}

TEST_P(Q8Rows, DequantiseAnyBytesAsTheModelDoes) {
  HostMatrix blocks(DType::i8, 40, 33 * 34, Storage::misaligned_rows);
  std::mt19937 random(5);
  for (std::byte& byte : blocks.bytes()) byte = static_cast<std::byte>(random());
  for (const DType dtype : kQ8ValueTypes) {
    HostMatrix expected(dtype, 40, 33 * 32, dtype == DType::bf16 ? Storage::strided : Storage::rows);
    const HostMatrix actual = on_device(blocks, expected, [&](const MatrixView& from, const MatrixView& to) {
      dequantise_q8_0(context(), from, to);
    });
    reference::dequantise_q8_0(blocks.view(), expected.view());
    EXPECT_TRUE(same_bits(actual, expected));
  }
}

TEST_P(Q8Rows, MatchTheModelInRandomCases) {
  for (std::uint64_t seed = 1; seed <= 200; ++seed) expect_models_result(random_q8_rows_spec(seed, 1000));
}

TEST(Q8RowArguments, AreRefusedByName) {
  const Context cpu = Context::cpu({.threads = 1});
  std::array<float, 128> x{};
  std::array<std::int8_t, 136> blocks{};
  const auto expect_refused = [&](int rows, int cols, int bytes, const QuantiseOptions& options,
                                  const std::string& text) {
    const auto call = [&] {
      quantise_q8_0(cpu, row_major(x.data(), rows, cols), row_major(blocks.data(), 2, bytes), options);
    };
    EXPECT_THAT(call, fails_with(Status::invalid_argument, text));
  };
  const std::array twice{1, 1};
  expect_refused(2, 33, 34, {}, "x has 33 columns");
  expect_refused(2, 64, 34, {}, "64 values take 68 bytes");
  expect_refused(3, 32, 34, {}, "x has 3 rows, but blocks has 2");
  expect_refused(2, 32, 34, {index_view(twice.data(), 2)}, "two rows go to row 1");
}

}  // namespace
}  // namespace repro::tests
