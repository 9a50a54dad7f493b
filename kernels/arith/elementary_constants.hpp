// The constants that define exp, log and GELU. They never change.
#pragma once

namespace repro::arith {

// Polynomials start from their constant term. Those of exp and of the normal tail interpolate at Chebyshev
// points.
template <class Real>
struct Constants;

template <>
struct Constants<float> {
  static constexpr float kLog2E = 0x1.715476p0F;
  static constexpr float kLn2 = 0x1.62e43p-1F;
  static constexpr float kLn2Rest = -0x1.05c61p-29F;
  // exp(r), for |r| up to ln(2) / 2
  static constexpr float kExp[] = {
      1, 1, 0.5F, 0x1.5554dcp-3F, 0x1.55551ap-5F, 0x1.120b6ep-7F, 0x1.6d110ap-10F};
  // 2 atanh(z) / z, in powers of z^2
  static constexpr float kLog[] = {2, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9};
  // Phi(-a) exp(a^2 / 2) (a + 4), in powers of (a - 4) / (a + 4), for a up to kTailEnd
  static constexpr float kTail[] = {0x1.82b4bcp-1F,  -0x1.373e38p-1F, 0x1.8c6d9p-2F,   -0x1.7dffeep-3F,
                                    0x1.eed8f4p-5F,  -0x1.ed2f4ep-8F, -0x1.cd803ep-9F, 0x1.9abfa6p-10F,
                                    0x1.8c5abcp-13F, -0x1.0750a6p-13F};
  static constexpr float kTailEnd = 15;
  // sqrt(8 / pi) (1 + 0.044715 x^2), in powers of x^2
  static constexpr float kGeluTanh[] = {0x1.988454p0F, 0x1.2444f2p-4F};
};

template <>
struct Constants<double> {
  static constexpr double kLog2E = 0x1.71547652b82fep0;
  static constexpr double kLn2 = 0x1.62e42fefa39efp-1;
  static constexpr double kLn2Rest = 0x1.abc9e3b39803fp-56;
  static constexpr double kExp[] = {1,
                                    1,
                                    0x1.0000000000001p-1,
                                    0x1.5555555555556p-3,
                                    0x1.5555555553d63p-5,
                                    0x1.11111111109b3p-7,
                                    0x1.6c16c1788bd9p-10,
                                    0x1.a01a01a7c41d5p-13,
                                    0x1.a019b90d2ae7ap-16,
                                    0x1.71de0dae63bb3p-19,
                                    0x1.289185613a3d6p-22,
                                    0x1.af38a9b0ec855p-26};
  static constexpr double kLog[] = {2,        2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,
                                    2.0 / 11, 2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19};
  static constexpr double kTail[] = {
      0x1.82b4bb8c94dcep-1,  -0x1.373e3a893c287p-1,  0x1.8c6dbf2cfc2fdp-2,   -0x1.7dff2bff6889ap-3,
      0x1.eec4cc3e4560cp-5,  -0x1.ee2761034c407p-8,  -0x1.c81719cabcedep-9,  0x1.ab825f7e9996dp-10,
      0x1.17a4a6b9505f7p-13, -0x1.e4a415fb8cca5p-13, -0x1.0011cb7c88079p-19, 0x1.26cf8dea72ab1p-15,
      0x1.7fdd9eeeb883fp-21, -0x1.8d35cd874dc01p-18, -0x1.4f9d808db1d2fp-21, 0x1.11c074ae9e33fp-20,
      0x1.1b207d62865e8p-22, -0x1.4b471811b021p-23,  -0x1.480d99ae63529p-24, 0x1.f4eaa9c85bbbp-27,
      0x1.de6d02a26289cp-27, 0x1.3fb7ce475a168p-34,  -0x1.0959f1400a39p-30};
  static constexpr double kTailEnd = 39;
  static constexpr double kGeluTanh[] = {0x1.9884533d43651p0, 0x1.2444f2a4d8b4bp-4};
};

}  // namespace repro::arith
