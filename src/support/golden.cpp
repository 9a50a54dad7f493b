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

}  // namespace repro::support
