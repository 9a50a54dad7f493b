// Kinds of fault that other libraries have had.
#include <sys/mman.h>

#include "reference/formats.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

using GemmTraps = OnEachDevice<GemmTest>;
REPRO_RUN_ON_EACH_DEVICE(GemmTraps);

// Row 0 of a and each column of b: ones, but for two large products that cancel. Any change of order shows.
Sample order_probe(const SampleSpec& spec) {
  Sample sample(spec);
  const std::int64_t last = spec.k - 1;
  const float big = spec.input == DType::f64 ? 0x1p30F : spec.is_fp8() ? 0x1p8F : 0x1p15F;
  for (std::int64_t k = 0; k < spec.k; ++k) {
    const bool large = k == 0 || k % 331 == 5 || k == last;
    sample.a.set(0, k, !large ? 1.0F : k == 0 ? big : -big);
    for (std::int64_t col = 0; col < std::min<std::int64_t>(spec.n, 8); ++col) {
      sample.b.set(k, col, !large ? 1.0F : k == 0 || k == (col == 0 ? last : 331 * col + 5) ? big : 0.0F);
    }
  }
  return sample;
}

void expect_same_row_in_every_batch(const Context& context, Device device, const SampleSpec& spec,
                                    Arithmetic arithmetic) {
  const Sample rows = order_probe(spec);
  const HostMatrix expected = model_result(rows, arithmetic);
  const PlacedSample weights(rows, device);
  for (const std::int64_t m : {1, 2, 17, 33, 128, 257}) {
    for (std::int64_t row = 0; row < spec.m; ++row) {
      const std::int64_t position = (m - 1) * (row + 1) / spec.m;
      HostMatrix a(spec.input, m, spec.k, Storage::rows);  // NaN in the other rows
      for (std::int64_t k = 0; k < spec.k; ++k) a.set_bits(position, k, rows.a.bits(row, k));
      HostMatrix c(spec.output, m, spec.n, Storage::rows);
      const Buffer placed_a(device, a.bytes());
      const Buffer placed_c(device, c.bytes());
      gemm(context, a.view_in(placed_a.data()), weights.b(), c.view_in(placed_c.data()),
           {.arithmetic = spec.arithmetic, .split_k = spec.split_k});
      placed_c.read(c.bytes());
      for (std::int64_t col = 0; col < spec.n; ++col) {
        ASSERT_EQ(c.bits(position, col), expected.bits(row, col))
            << "M " << m << ", column " << col << ", " << describe(spec);
      }
    }
  }
}

TEST_P(GemmTraps, ARowKeepsItsBitsAtAnyBatchSizeAndPosition) {
  expect_same_row_in_every_batch(context(), GetParam(), {.m = 2, .n = 2048, .k = 2048}, arithmetic());
  expect_same_row_in_every_batch(context(), GetParam(), {2, 200, 4096, DType::f16, DType::f16}, arithmetic());
  expect_same_row_in_every_batch(context(), GetParam(), {.m = 2, .n = 200, .k = 4096, .split_k = 8},
                                 arithmetic());
}

TEST_P(GemmTraps, ARowOfAnyTypeKeepsItsBitsAtAnyBatchSizeAndPosition) {
  for (const Pairing& pairing : pairings()) {
    expect_same_row_in_every_batch(context(), GetParam(),
                                   pairing.in({.m = 2, .n = 72, .k = 1024, .values = Values::fine_normal}),
                                   arithmetic());
  }
}

// Each block drops ones beside 2^30, so only the leaves that hold neither large product count.
TEST_P(GemmTraps, TheOrderProbeGivesWhatTheRuleSays) {
  for (const auto& [split_k, expected] : {std::pair{1, 0.0F}, {4, 2048.0F}}) {
    Sample sample({.m = 1, .n = 1, .k = 4096, .split_k = split_k});
    sample.a.fill(1.0F);
    sample.b.fill(1.0F);
    sample.a.set(0, 0, 32768);
    sample.b.set(0, 0, 32768);
    sample.a.set(0, 3072, -32768);
    sample.b.set(3072, 0, 32768);
    // With one leaf, the ones after the block that cancels are kept.
    const float kept_after = split_k > 1 ? 0.0F : arithmetic() == Arithmetic::hopper ? 1008.0F : 1016.0F;
    EXPECT_EQ(reference::element(run(sample).view(), 0, 0), expected + kept_after) << split_k;
  }
}

// A sum of two f32 that is rounded to f64 and then to f32 has the bits of one rounding.
HostMatrix added_in_pairs(std::span<const HostMatrix> shards) {
  if (shards.size() == 1) return shards.front();
  HostMatrix left = added_in_pairs(shards.first(shards.size() / 2));
  const HostMatrix right = added_in_pairs(shards.last(shards.size() / 2));
  for (std::int64_t i = 0; i < right.view().rows; ++i) {
    for (std::int64_t j = 0; j < right.view().cols; ++j) {
      left.set(i, j, reference::element(left.view(), i, j) + reference::element(right.view(), i, j));
    }
  }
  return left;
}

TEST_P(GemmTraps, ShardsOfKRebuildTheSplitResult) {
  for (const Pairing& pairing : pairings()) {
    if (pairing.a == DType::i8) continue;  // It has no tree.
    for (const int k : {4096, 14336}) {
      const Sample sample =
          order_probe(pairing.in({.m = 2, .n = 12, .k = k, .values = Values::fine_normal, .split_k = 8}));
      PlacedSample placed(sample, GetParam());
      const HostMatrix whole = placed.run(context());
      for (const int ranks : {2, 4, 8}) {
        std::vector<HostMatrix> shards;
        for (int rank = 0; rank < ranks; ++rank) {
          MatrixView a = placed.a();
          MatrixView b = placed.b();
          a.cols = b.rows = k / ranks;
          a.data = static_cast<std::byte*>(a.data) + rank * a.cols * size_of(a.dtype);
          b.data = static_cast<std::byte*>(b.data) + rank * b.rows * size_of(b.dtype);
          gemm(context(), a, b, placed.c(), {.arithmetic = pairing.arithmetic, .split_k = 8 / ranks});
          shards.push_back(placed.read_c());
        }
        ASSERT_TRUE(same_bits(added_in_pairs(shards), whole)) << ranks << " ranks, " << describe(sample.spec);
      }
    }
  }
}

TEST_P(GemmTraps, TheOutputIsNotReadWhenBetaIsZero) {
  for (const Pairing& pairing : pairings()) {
    for (const DType output : pairing.outputs()) {
      SampleSpec spec = pairing.in({.m = 3, .n = 7, .k = 5});
      spec.output = output;
      Sample sample(spec);
      sample.a.fill(1.0F);
      sample.b.fill(1.0F);
      HostMatrix fives = sample.c;
      fives.fill(5.0F);
      EXPECT_TRUE(same_bits(run(sample), fives)) << describe(spec);
    }
  }
}

TEST_P(GemmTraps, AppendedZerosChangeNothing) {
  for (const Pairing& pairing : pairings()) {
    const Sample sample(pairing.in({.m = 9, .n = 33, .k = 75, .values = Values::spread}));
    for (const int k : {76, 80, 81, 700}) {
      Sample longer(pairing.in({.m = 9, .n = 33, .k = k}));
      longer.a.fill(-0.0F);
      for (int depth = 0; depth < 75; ++depth) {
        for (int row = 0; row < 9; ++row) longer.a.set_bits(row, depth, sample.a.bits(row, depth));
        for (int col = 0; col < 33; ++col) longer.b.set_bits(depth, col, sample.b.bits(depth, col));
      }
      EXPECT_TRUE(same_bits(run(longer), run(sample))) << describe(longer.spec);
    }
  }
}

// The rows of a and of c lie 2^30 elements apart, and the pages between them are never touched.
TEST_P(GemmTraps, OffsetsDoNotWrapAt32Bits) {
  constexpr std::int64_t kStride = std::int64_t{1} << 30;
  const Sample sample({.m = 5, .n = 40, .k = 64, .output = DType::bf16});
  const HostMatrix expected = model_result(sample, arithmetic());
  const PlacedSample placed(sample, GetParam());
  constexpr std::size_t kBytes = 2 * (4 * kStride + 256);
  const bool on_gpu = GetParam() == Device::cuda;
  Buffer buffer(GetParam(), on_gpu ? kBytes : 0);
  void* mapped =
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(mapped, MAP_FAILED);
  auto* host = static_cast<std::uint16_t*>(mapped);
  auto* memory = on_gpu ? reinterpret_cast<std::uint16_t*>(buffer.data()) : host;

  // Offset 1 is beyond TMA.
  for (const auto& [offset, batched] : {std::pair{0, false}, {1, false}, {0, true}, {1, true}}) {
    const auto line = [&](std::int64_t row) { return std::span(host + row * kStride, 256); };
    for (std::int64_t row = 0; row < 5; ++row) {
      std::ranges::fill(line(row), 0xFFFF);
      for (std::int64_t k = 0; k < 64; ++k) line(row)[offset + k] = sample.a.bits(row, k);
      if (on_gpu) buffer.write(std::as_bytes(line(row)), 2 * row * kStride);
    }
    const MatrixView a{memory + offset, DType::bf16, 5, 64, kStride, 1};
    const MatrixView c{memory + 128, DType::bf16, 5, 40, kStride, 1};
    const auto each_row = [](MatrixView view) {
      view.rows = 1;
      return strided_batch(view, 5, kStride);
    };
    if (batched) {
      gemm(context(), each_row(a), placed.b_batch(), each_row(c));
    } else {
      gemm(context(), a, placed.b(), c);
    }
    for (std::int64_t row = 0; row < 5; ++row) {
      if (on_gpu) buffer.read(std::as_writable_bytes(line(row)), 2 * row * kStride);
      for (std::int64_t col = 0; col < 40; ++col) EXPECT_EQ(line(row)[128 + col], expected.bits(row, col));
    }
  }
  munmap(mapped, kBytes);
}

using GpuTraps = OnGpu<GemmTest>;

TEST_F(GpuTraps, AnOutputMayHaveMoreThan2To31Elements) {
  constexpr std::int64_t kRows = 16744;
  constexpr std::int64_t kCols = 128256;
  Buffer output(Device::cuda, 2 * kRows * kCols);
  Sample rows({.m = kRows, .n = 1, .k = 64});
  const Buffer a(Device::cuda, rows.a.bytes());
  for (const Storage storage : {Storage::columns, Storage::misaligned_columns}) {
    for (const double beta : {0.0, 1.0}) {
      Sample sample({.m = 1, .n = kCols, .k = 64, .output = DType::bf16, .beta = beta, .b = storage});
      const PlacedSample placed(sample, Device::cuda);
      const auto elements = [](HostMatrix& row) {
        return std::span(static_cast<std::byte*>(row.view().data), 2 * kCols);
      };
      constexpr std::array<std::int64_t, 3> kChecked{0, kRows / 2, kRows - 1};
      for (const std::int64_t row : kChecked) output.write(elements(sample.c), 2 * row * kCols);
      gemm(context(), rows.a.view_in(a.data()), placed.b(),
           row_major(output.data(), DType::bf16, kRows, kCols), {.beta = beta});
      for (const std::int64_t row : kChecked) {
        for (int k = 0; k < 64; ++k) sample.a.set_bits(0, k, rows.a.bits(row, k));
        HostMatrix actual = sample.c;
        output.read(elements(actual), 2 * row * kCols);
        EXPECT_TRUE(same_bits(actual, cpu_result(sample, arithmetic())))
            << "row " << row << ", " << describe(sample.spec);
      }
    }
  }
}

}  // namespace
}  // namespace repro::tests
