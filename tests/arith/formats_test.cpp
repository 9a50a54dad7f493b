// The kernels' conversions against the reference's, which work by other means.
#include "kernels/arith/formats.hpp"

#include "reference/formats.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {
namespace {

TEST(Formats, WidenEveryValueExactly) {
  for (const DType dtype : kInputTypes) {
    for (std::uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
      ASSERT_EQ(reference::round_to(arith::widen(bits, dtype), DType::f32),
                reference::round_to(reference::value_of(bits, dtype), DType::f32))
          << name(dtype) << " " << bits;
    }
  }
}

TEST(Formats, WidenAndMakeEveryByteExactly) {
  for (const DType dtype : {DType::e4m3, DType::e5m2, DType::i8}) {
    for (std::uint32_t bits = 0; bits <= 0xFF; ++bits) {
      const double value = reference::value_of(bits, dtype);
      ASSERT_EQ(reference::round_to(arith::widen_byte(bits, dtype), DType::f32),
                reference::round_to(value, DType::f32))
          << name(dtype) << " " << bits;
      ASSERT_EQ(support::bits_of(value, dtype), std::isnan(value) ? 0x7F : bits) << name(dtype);
    }
  }
  EXPECT_EQ(reference::value_of(0x7E, DType::e4m3), 448);
  EXPECT_EQ(reference::value_of(0x7B, DType::e5m2), 57344);
}

// Every tie of either type ends in twelve zeros.
TEST(Formats, RoundEveryTieAndItsNeighbours) {
  for (const DType dtype : kInputTypes) {
    for (std::uint32_t high = 0; high < 1U << 20; ++high) {
      for (const std::uint32_t low : {0x000, 0x001, 0xFFF}) {
        const auto value = std::bit_cast<float>(high << 12 | low);
        ASSERT_EQ(arith::narrow(value, dtype), reference::round_to(value, dtype))
            << name(dtype) << " " << value;
      }
    }
  }
}

TEST(Formats, TheStorageTypesConvertInAnyFloatEnvironment) {
  in_each_float_environment([] {
    EXPECT_EQ(Float16::from_float(0x1.8p-24F).bits, 0x0002);
    EXPECT_EQ(Float16::from_float(2049).bits, 0x6800);
    EXPECT_EQ(BFloat16::from_float(-259).bits, 0xC382);
    EXPECT_EQ(BFloat16::from_float(std::bit_cast<float>(0x00018000)).bits, 0x0002);
    EXPECT_EQ(static_cast<float>(Float16{0x8001}), -0x1p-24F);
    EXPECT_EQ(std::bit_cast<std::uint32_t>(static_cast<float>(BFloat16{0x0001})), 0x00010000U);
  });
}

TEST(Formats, HaveTheirKnownLimits) {
  EXPECT_EQ(arith::narrow(65519, DType::f16), 0x7BFF);
  EXPECT_EQ(arith::narrow(65520, DType::f16), 0x7C00);
  EXPECT_EQ(arith::narrow(-0x1p-25F, DType::f16), 0x8000);
  EXPECT_EQ(arith::narrow(0x1.8p-24F, DType::f16), 0x0002);
  EXPECT_EQ(arith::narrow(257, DType::bf16), 0x4380);
  EXPECT_EQ(arith::narrow(259, DType::bf16), 0x4382);
  EXPECT_EQ(arith::narrow(-NAN, DType::bf16), 0x7FFF);
}

}  // namespace
}  // namespace repro::tests
