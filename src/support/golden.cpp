#include "src/support/golden.hpp"

#include <array>

namespace repro::support {

std::span<const GoldenCase> golden_cases() {
  using enum DType;
  using enum Storage;
  using enum Values;
  // clang-format off
  static constexpr std::array kCases = std::to_array<GoldenCase>({
      {{1, 520, 4096, bf16, f32}, 0x82b0946b086bad97, 0xa3369540f5ca80b9},
      {{17, 130, 1000, f16, f32}, 0xf58659d6bd0b0aa4, 0xe48df1c703d5a398},
      {{200, 264, 328, bf16, bf16}, 0xf0dcf77a102cd814, 0x7a0c257e2dd4f4ee},
      {{130, 300, 200, f16, f16}, 0x8cacfbe9407a194b, 0x934c866c283a220e},
      {{33, 65, 515, bf16, f32, spread}, 0x1dfa14f1e714b28a, 0x56baab72cc7d77b2},
      {{33, 65, 515, f16, f32, spread}, 0x1d17b65ec9d27e2b, 0xb778fddd173aa61c},
      {{16, 40, 48, bf16, f32, near_two}, 0xac494a56ac103ac9, 0xac494a56ac103ac9},
      {{16, 40, 48, f16, f32, near_two}, 0xc9873fa326f47a0b, 0x64764ea2cafb8aaf},
      {{40, 40, 70, bf16, f32, sparse, 1, -1}, 0x2bd9ff5138f4b00d, 0x2bd9ff5138f4b00d},
      {{40, 40, 40, bf16, f32, tiny}, 0xdb9132aa09eea433, 0x305d2b69b147874f},
      {{40, 40, 40, f16, f32, tiny}, 0xd773f17cf8d31316, 0x0b5975c752b15646},
      {{40, 40, 200, bf16, bf16, huge}, 0x446bc1c47903ba24, 0xd2b695cfacd6636d},
      {{40, 40, 200, f16, f32, huge}, 0x429c0062c567acee, 0xdd6406bf7a7ffa84},
      {{40, 40, 50, bf16, f32, special}, 0x7e2669b09bf65df5, 0x255ac3f382578168},
      {{40, 40, 50, f16, f16, special}, 0x398eeb802ac20d6a, 0x398eeb802ac20d6a},
      {{64, 64, 16, bf16, f32, any_bits}, 0x07141721288713c4, 0xe08e94899457273c},
      {{64, 64, 16, f16, f32, any_bits}, 0x4633a996e15ed43f, 0x8d6812163e4c045f},
      {{8, 96, 7168, bf16, f32, normal, 8}, 0xea3c0217b6049b93, 0x5c5f12dbf0a34acc},
      {{70, 70, 1001, f16, f32, spread, 32}, 0x3deaedeef0d2417f, 0x6150d98bee37c52e},
      {{70, 136, 300, bf16, f32, normal, 2, 0.3, -1.7, f32}, 0xbcbcfa20a7657746, 0xcbe907391c4f3860},
      {{136, 70, 300, f16, f16, normal, 1, 0.125, 0, f16, columns, rows}, 0x19d11bdb8b3ce8cb, 0x02d8e1dd96ff13d1},
      {{67, 35, 301, bf16, f32, normal, 4, 1, 1, bf16, misaligned_rows, misaligned_rows, columns}, 0x3f866ae3c49abe15, 0x1d33025b161d3654},
      {{35, 67, 301, f16, f32, spread, 1, 1, 0, {}, strided, reversed, strided}, 0x7e8a051a892d8077, 0xcfcb865a9f794570},
  });
  // clang-format on
  return kCases;
}

std::span<const GoldenReduction> golden_reductions() {
  using enum DType;
  using enum Reduction;
  using enum Storage;
  using enum Values;
  constexpr bool kCancel = true;
  // clang-format off
  static constexpr std::array kCases = std::to_array<GoldenReduction>({
      {{sum, 3'000'017, 1, f32, f32, full_precision}, 0x03d778cc9a974433, 0xe3e3b8e8857c36d3},
      {{sum, 1'048'577, 1, f64, f64, full_precision}, 0x0c3fc89273272952, 0x5ac15c28671e08c2},
      {{sum, 2'100'001, 1, bf16, f32, half_range, kCancel}, 0x11e9f3bc4bc104d4, 0x739656bef2a98335},
      {{sum, 700'001, 1, f16, f64, whole_range}, 0x20ecc9a95b911cf2, 0x6646f82b73c2d253},
      {{sum, 300'001, 1, f64, f64, whole_range, kCancel}, 0xc784effcc27d1304, 0xa233cf376558df46},
      {{sum, 70'001, 1, f32, f64, whole_range, kCancel, reversed}, 0x39baa52dbc56a0e7, 0xa233cf376558df46},
      {{sum, 5000, 1, f32, bf16, least}, 0x2c741e247c6c8919, 0x2c741e247c6c8919},
      {{sum, 0, 1, f64, f16, normal}, 0x48b2c92616fc193d, 0x48b2c92616fc193d},
      {{asum, 100'003, 1, f64, f64, spread}, 0x5417d9c123dadfc3, 0x5417d9c123dadfc3},
      {{asum, 500'009, 1, f32, f64, full_precision, false, misaligned_rows}, 0xc2e8b8c149ad4c3b, 0xc8a68d8af1fd44fc},
      {{asum, 65'537, 1, bf16, f64, spread, false, strided}, 0xc3f2ecc6d952e861, 0xf8b38541f6a3cc03},
      {{asum, 4097, 1, f16, f64, whole_range}, 0x3832577379372b4c, 0x0d92e108919a7549},
      {{dot, 600'011, 1, f64, f64, full_precision}, 0xe4707444388e42e6, 0x717e89e4769d5e93},
      {{dot, 1'200'007, 1, f32, f32, full_precision}, 0x3f7380ee95da9fec, 0x4a08abe26732ef96},
      {{dot, 300'007, 1, bf16, f32, spread, false, rows, misaligned_rows}, 0x1a58bdb6060d9fdc, 0x03f01bbc4e41cc8c},
      {{dot, 300'007, 1, f16, f64, whole_range}, 0x616039075e6347db, 0x09d638a52411970e},
      {{dot, 100'003, 1, f64, f64, whole_range, kCancel}, 0x729925870cdf227d, 0xa233cf376558df46},
      {{dot, 100'003, 1, f32, f32, half_range, kCancel, strided, reversed}, 0x28c25714c6ee81af, 0x48b2c92616fc193d},
      {{dot, 3000, 1, f64, f64, tiny}, 0x52fc51ab9f1c16d3, 0x01f07a716767245c},
      {{dot, 3000, 1, bf16, f32, tiny}, 0xc8f0d6592dbbe9d0, 0xb032cceb54114520},
      {{nrm2, 200'003, 1, f64, f64, full_precision}, 0xb5dbcd88dab18e6f, 0xb5dbcd88dab18e6f},
      {{nrm2, 1000, 1, f64, f64, least}, 0x8a74d1141f55b376, 0x8a74d1141f55b376},
      {{nrm2, 200'003, 1, f32, f64, greatest}, 0x8ab9aebfa475adde, 0x8ab9aebfa475adde},
      {{nrm2, 30'011, 1, bf16, bf16, normal}, 0x60dc57c988aab110, 0x60dc57c988aab110},
      {{nrm2, 30'011, 1, f16, f32, whole_range}, 0x23f86df2a63670e7, 0x23f86df2a63670e7},
      {{row_sums, 100'003, 3, f32, f32, full_precision}, 0xbab4be1f1f6c4dee, 0xcfaf39f4171120cd},
      {{row_sums, 7, 5000, f64, f64, spread, false, packed_rows}, 0x8922da519219e1e4, 0x0fdfbc041d504d58},
      {{row_sums, 300, 200, bf16, bf16, special}, 0x1f97fac67a7ee79e, 0x1f97fac67a7ee79e},
      {{row_sums, 1000, 70, f16, f16, greatest, false, misaligned_rows}, 0x7b0fbc0196e120cc, 0x7b0fbc0196e120cc},
      {{column_sums, 20'011, 9, f64, f64, whole_range, kCancel}, 0x2361e8a4f46f70fd, 0x08aee4b220e1c894},
      {{column_sums, 33, 3000, f32, f32, greatest}, 0xe7861b64e2d449b8, 0x0ace4a0cfc5b3adb},
      {{column_sums, 515, 130, bf16, f32, any_bits}, 0x105ce6230991387b, 0x7422ee2713acfff0},
      {{column_sums, 515, 130, f16, f64, spread, false, packed_rows, rows, strided}, 0xef0b107f6e0bb3b6, 0x1e70eca8d5d803a9},
      {{gemv, 1001, 130, f64, f64, full_precision, false, rows, rows, rows, 0, 0, 0.3, -1.7, f32}, 0xdef7a36742f97f2f},
      {{gemv, 1001, 70, f64, f32, whole_range, kCancel, columns}, 0x025dcb29c7bbf024},
      {{gemv, 50'021, 5, f32, f32, full_precision}, 0xb2e64be145509ed5},
      {{gemv, 301, 200, f32, f64, half_range, kCancel, columns, strided, reversed, 0, 0, 1e-3, 1, f16}, 0x84b6f77b2a28f1d6},
      {{gemv, 2048, 100, bf16, bf16, spread, false, rows, rows, rows, 0, 0, 1, 0, bf16}, 0xd4113408fe91f065},
      {{gemv, 50, 300, f16, f32, special, false, misaligned_rows, rows, rows, 0, 0, -2, 0.5}, 0x9baee04a1cbb95bf},
  });
  // clang-format on
  return kCases;
}

}  // namespace repro::support
