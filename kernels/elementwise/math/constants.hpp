// Do not edit: generate_constants.py writes this file. No result depends on the polynomials.
#pragma once

#include <cstdint>

namespace repro::elementwise {

// Polynomials start from their constant term, and interpolate at Chebyshev points.
template <class Real>
struct FunctionConstants;

template <>
struct FunctionConstants<float> {
  // As a sum
  static constexpr float kLn2[] = {0x1.62e43p-1F, -0x1.05c61p-29F};
  // As a sum
  static constexpr float kLog2E[] = {0x1.715476p0F, 0x1.4ae0cp-26F};
  // As a sum
  static constexpr float kPi[] = {0x1.921fb6p1F, -0x1.777a5cp-24F, -0x1.ee59dap-49F};
  // 2 / sqrt(pi), as a sum
  static constexpr float kErfSlope[] = {0x1.20dd76p0F, -0x1.f7ac92p-25F};
  // expm1(r) / r, for |r| up to ln(2) / 2
  static constexpr float kExpm1[] = {0x1p0F,         0x1p-1F,       0x1.55547cp-3F,
                                     0x1.5554e8p-5F, 0x1.123e4p-7F, 0x1.6d43d2p-10F};
  // 2 atanh(z) / z in powers of z^2, for |z| up to 3 - sqrt(8)
  static constexpr float kLog[] = {0x1.000002p1F, 0x1.554272p-1F, 0x1.a6dd3ap-2F};
  // sin(r) / r in powers of r^2, for |r| up to a little over pi / 2
  static constexpr float kSin[] = {0x1p0F, -0x1.555548p-3F, 0x1.110e6ap-7F, -0x1.9f5fdap-13F,
                                   0x1.5ce9bcp-19F};
  // erf(x) / x in powers of x^2 / 8 - 1, for |x| up to 4
  static constexpr float kErf[] = {0x1.6a0406p-2F,  -0x1.69a0ccp-3F, 0x1.0daccep-3F, -0x1.b92f7cp-4F,
                                   0x1.715014p-4F,  -0x1.3203p-4F,   0x1.ed7d7cp-5F, -0x1.78129p-5F,
                                   0x1.03ade6p-5F,  -0x1.673918p-6F, 0x1.19239p-6F,  -0x1.3f3006p-7F,
                                   0x1.c35f0ap-10F, -0x1.56cb7p-10F, 0x1.88b8aep-9F, -0x1.57b4fap-10F};
};

template <>
struct FunctionConstants<double> {
  // As a sum
  static constexpr double kLn2[] = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};
  // As a sum
  static constexpr double kLog2E[] = {0x1.71547652b82fep0, 0x1.777d0ffda0d24p-56};
  // As a sum
  static constexpr double kPi[] = {0x1.921fb54442d18p1, 0x1.1a62633145c07p-53, -0x1.f1976b7ed8fbcp-109};
  // 2 / sqrt(pi), as a sum
  static constexpr double kErfSlope[] = {0x1.20dd750429b6dp0, 0x1.1ae3a914fed8p-56};
  // expm1(r) / r, for |r| up to ln(2) / 2
  static constexpr double kExpm1[] = {0x1p0,
                                      0x1.0000000000005p-1,
                                      0x1.5555555555557p-3,
                                      0x1.555555555202ap-5,
                                      0x1.11111111100b6p-7,
                                      0x1.6c16c17f68045p-10,
                                      0x1.a01a01abfc8e8p-13,
                                      0x1.a019a5f73f025p-16,
                                      0x1.71de01f073683p-19,
                                      0x1.28a33868db33fp-22,
                                      0x1.af4e70e0ce6c2p-26};
  // 2 atanh(z) / z in powers of z^2, for |z| up to 3 - sqrt(8)
  static constexpr double kLog[] = {0x1.0000000000001p1,  0x1.5555555552d3cp-1, 0x1.999999a439664p-2,
                                    0x1.249240b5a75f3p-2, 0x1.c722ce853ca08p-3, 0x1.7322ebe9d4c47p-3,
                                    0x1.58d860904b6f8p-3};
  // sin(r) / r in powers of r^2, for |r| up to a little over pi / 2
  static constexpr double kSin[] = {0x1p0,
                                    -0x1.5555555555555p-3,
                                    0x1.11111111110b5p-7,
                                    -0x1.a01a01a014194p-13,
                                    0x1.71de3a526117ap-19,
                                    -0x1.ae6454bbf9c86p-26,
                                    0x1.6123c79921a5p-33,
                                    -0x1.ae4239d83347cp-41,
                                    0x1.8812067239106p-49};
  // erf(x) / x in powers of x^2 / 8 - 1, for |x| up to 4
  static constexpr double kErf[] = {
      0x1.6a040781a49a3p-2,  -0x1.69a0ccda3df4dp-3,  0x1.0dabaf0612cb5p-3,  -0x1.b92e95c192c86p-4,
      0x1.717efc78bf8e5p-4,  -0x1.3215d8b766f92p-4,  0x1.ea97f13653002p-5,  -0x1.76e8649634bccp-5,
      0x1.0ed52cf253d9bp-5,  -0x1.7034fa3676533p-6,  0x1.d6350ff4d130dp-7,  -0x1.1a0236d191216p-7,
      0x1.3e15ef35e9529p-8,  -0x1.51eee3f4597ecp-9,  0x1.52cfa6b12824cp-10, -0x1.415b01636b734p-11,
      0x1.213da94a8049fp-12, -0x1.ede05f12ae17dp-14, 0x1.8df26812e5ea9p-15, -0x1.355a379ed8e4fp-16,
      0x1.e51e035303f63p-18, -0x1.544768c92e82p-19,  0x1.4f60f4ae0626dp-21, -0x1.ccddb84677025p-23,
      0x1.428c0fad8f0cp-23,  -0x1.77a580a4052e7p-25};
};

// 2^255 / pi, from its leading word on.
inline constexpr std::uint64_t kInversePiWords[] = {0x28BE60DB9391054A, 0x7F09D5F47D4D3770,
                                                    0x36D8A5664F10E410, 0x7F9458EAF7AEF158};

}  // namespace repro::elementwise
