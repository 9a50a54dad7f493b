#include "src/support/golden.hpp"

#include <array>

namespace repro::support {

std::span<const GoldenCase> golden_cases() {
  using enum Arithmetic;
  using enum DType;
  using enum Scaling;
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
      // ieee
      {{.m = 70, .n = 130, .k = 300, .input = f32, .output = f32, .values = fine_normal},
       0xac155168b933c2e4},
      {{.m = 1, .n = 200, .k = 1500, .input = f32, .output = f32, .values = spread, .split_k = 8},
       0x84b80d44a142a6a0},
      {{.m = 33, .n = 40, .k = 45, .input = f32, .output = f32, .values = tiny}, 0xce92bcf84c707ed7},
      {{.m = 33, .n = 40, .k = 45, .input = f32, .output = bf16, .values = special, .alpha = 0.3,
        .beta = -1.7, .bias = f32, .a = columns, .b = strided}, 0x63c08f23bb4e612c},
      {{.m = 20, .n = 70, .k = 333, .input = f32, .output = f32, .values = fine_normal, .split_k = 4,
        .input_b = bf16}, 0xec0f18a5f2a5a7c6},
      {{.m = 20, .n = 70, .k = 333, .input = f16, .output = f32, .values = fine_normal, .bias = f16,
        .input_b = f32}, 0x472ddbb699cd8ac6},
      {{.m = 20, .n = 70, .k = 333, .input = bf16, .output = f32, .values = spread, .split_k = 2,
        .arithmetic = ieee}, 0xd26415062ee3a3e0},
      {{.m = 20, .n = 70, .k = 333, .input = f16, .output = f32, .arithmetic = ieee}, 0xdac3655661ff4222},
      {{.m = 70, .n = 130, .k = 300, .input = f64, .output = f64}, 0xbe13d0beeba66613},
      {{.m = 1, .n = 200, .k = 1501, .input = f64, .output = f64, .values = spread, .split_k = 16,
        .alpha = 0.3, .beta = -1.7, .bias = f64}, 0x6d2d7c88743ab18a},
      {{.m = 33, .n = 40, .k = 45, .input = f64, .output = f64, .values = tiny, .a = misaligned_columns,
        .b = rows}, 0x9e003db141dc5488},
      {{.m = 33, .n = 40, .k = 16, .input = f64, .output = f64, .values = any_bits}, 0xf86c9bcf2ee7fcc3},
      {{.m = 33, .n = 40, .k = 45, .input = f64, .output = f64, .values = special}, 0x901fdfdfa1e2b79c},
      // tf32
      {{.m = 70, .n = 130, .k = 200, .input = f32, .output = f32, .values = fine_normal,
        .arithmetic = hopper}, 0x4c03bf17a2d4583a, 0x2927ca1220e4fb7b},
      {{.m = 9, .n = 65, .k = 515, .input = f32, .output = f32, .values = spread, .split_k = 8, .a = columns,
        .b = rows, .arithmetic = hopper}, 0x0a725ffef58faf63, 0xc227fb57a8ca8427},
      {{.m = 40, .n = 40, .k = 40, .input = f32, .output = f32, .values = tiny, .arithmetic = hopper},
       0x444ad7f9a065af0c, 0xcfe2b0bc16159252},
      {{.m = 40, .n = 40, .k = 50, .input = f32, .output = f32, .values = special, .arithmetic = hopper},
       0x6e7aa8857477e05b, 0x1709986f5f605d93},
      {{.m = 64, .n = 64, .k = 16, .input = f32, .output = f32, .values = any_bits, .arithmetic = hopper},
       0x8c9e14669fff7878, 0x850efa46bfe7733b},
      // i8
      {{.m = 70, .n = 130, .k = 1000, .input = i8, .output = i32, .values = any_bits}, 0xc97320f5fd9d2875},
      {{.m = 3, .n = 40, .k = 131071, .input = i8, .output = i32, .values = near_two}, 0x1673fe7f03663c9e},
      {{.m = 33, .n = 65, .k = 5000, .input = i8, .output = f32, .values = near_two, .scale_a = row,
        .scale_b = row}, 0x3c1df96937d4fec8},
      {{.m = 33, .n = 65, .k = 300, .input = i8, .output = bf16, .alpha = 0.3, .beta = -1.7, .bias = f32,
        .a = columns, .b = misaligned_rows, .scale_a = tensor, .scale_b = row}, 0x676c20c3da465957},
      // 8-bit floats
      {{.m = 70, .n = 130, .k = 300, .input = e4m3, .output = f32}, 0xe67ae5829f4388fd},
      {{.m = 9, .n = 65, .k = 1100, .input = e5m2, .output = f32, .values = spread, .split_k = 4},
       0x9f67a1c59978fbb5},
      {{.m = 40, .n = 40, .k = 64, .input = e4m3, .output = f32, .values = tiny, .input_b = e5m2},
       0xd2f97fd1fd888cf0},
      {{.m = 40, .n = 40, .k = 50, .input = e5m2, .output = f32, .values = special, .input_b = e4m3},
       0x9447267ee8f3e153},
      {{.m = 64, .n = 64, .k = 32, .input = e4m3, .output = f32, .values = any_bits}, 0xe6579710aa9fd65a},
      {{.m = 20, .n = 70, .k = 300, .input = e4m3, .output = f32, .scale_a = tensor, .scale_b = tensor},
       0xc38ac97e9c0bbe0d},
      {{.m = 20, .n = 70, .k = 300, .input = e4m3, .output = bf16, .bias = bf16, .a = columns, .b = rows,
        .scale_a = row, .scale_b = row}, 0x52ac9f9290519d60},
      {{.m = 20, .n = 140, .k = 600, .input = e4m3, .output = f32, .scale_a = block_1x128,
        .scale_b = block_128x128, .scales = packed_columns}, 0x6ef7bce583fed8cc},
      {{.m = 140, .n = 20, .k = 600, .input = e4m3, .output = f32, .split_k = 2, .scale_a = block_128x128,
        .scale_b = block_1x128}, 0x15f4c305d3d1f4dc},
      {{.m = 20, .n = 40, .k = 300, .input = e5m2, .output = f32, .scale_a = row, .scale_b = block_1x128,
        .scale_values = tiny}, 0x1aadc8556ac1f87d},
      // leaves that are cut into runs
      {{.m = 2, .n = 3, .k = 200'000, .input = bf16, .output = f32}, 0xf4fdba117de9a053, 0x5dd66744d42e2112},
      {{.m = 2, .n = 3, .k = 270'000, .input = f32, .output = f32, .values = fine_normal, .split_k = 2},
       0x3f4854e5ed449304},
      {{.m = 1, .n = 3, .k = 140'000, .input = e4m3, .output = f32, .scale_a = block_1x128,
        .scale_b = block_128x128}, 0xbe8131b005d7f996},
      // batches and groups
      {{.m = 9, .n = 40, .k = 130, .input = bf16, .output = f32, .bias = f32, .form = Form::strided,
        .products = 6, .repeat_b = 3}, 0xa6a4876ba0c53984, 0x1af54f5a43089472},
      {{.m = 9, .n = 40, .k = 64, .input = f16, .output = f32, .b = rows, .form = Form::interleaved, .products = 8,
        .repeat_b = 4}, 0xa07c9351b5d3d909, 0x0e4544fbd1463608},
      {{.m = 9, .n = 40, .k = 130, .input = bf16, .output = f32, .split_k = 2, .beta = 1, .form = Form::pointers,
        .products = 5}, 0xe035e1f27c2f0248, 0x5714c752fd0dcb2d},
      {{.m = 9, .n = 40, .k = 130, .input = f32, .output = f32, .values = fine_normal, .form = Form::mixed,
        .products = 4, .repeat_a = 4}, 0x4f80c6cc4190c8d7},
      {{.m = 9, .n = 40, .k = 130, .input = f64, .output = f64, .form = Form::strided, .products = 3},
       0x7b9ff5689e279a6e},
      {{.m = 9, .n = 40, .k = 130, .input = i8, .output = i32, .form = Form::pointers, .products = 3},
       0x85e00dc81a72257a},
      {{.m = 9, .n = 40, .k = 300, .input = e4m3, .output = f32, .scale_a = row, .scale_b = tensor,
        .form = Form::interleaved, .products = 4}, 0x37a26c7099ce6a9f},
      {{.m = 200, .n = 40, .k = 130, .input = bf16, .output = f32, .bias = bf16, .form = Form::grouped,
        .products = 9}, 0x74dddff4b7c2bcc3, 0x94a74e9670b3afce},
      {{.m = 200, .n = 40, .k = 300, .input = e4m3, .output = f32, .scale_a = block_1x128,
        .scale_b = block_128x128, .form = Form::grouped, .products = 9}, 0x13fe2c51d6cb1f0f},
      {{.m = 100, .n = 40, .k = 130, .input = f32, .output = f32, .values = fine_normal,
        .arithmetic = hopper, .form = Form::grouped_pointers, .products = 5},
       0xf002d253afbf1fde, 0x26ce0263a13bed64},
  });
  // clang-format on
  return kCases;
}

std::span<const GoldenExactCase> golden_exact_cases() {
  using enum DType;
  using enum Storage;
  using enum Values;
  constexpr auto kExact = [](SampleSpec spec) {
    spec.mode = Mode::exact;
    return spec;
  };
  // clang-format off
  static constexpr std::array kCases = std::to_array<GoldenExactCase>({
      {kExact({136, 130, 200, f32, f32, fine_normal}), 0x78cd44769b19c2b8},
      {kExact({70, 130, 200, f64, f64}), 0x36d42e17555c8e96},
      {kExact({130, 70, 200, bf16, bf16}), 0x4cd81b249ac7f8a1},
      {kExact({17, 130, 300, f16, f32}), 0x8f0c5ed2a9f47e0c},
      {kExact({1, 70, 1500, f32, f64, spread}), 0x58b0c5e366d3f216},
      {kExact({2, 3, 140'001, bf16, f32, near_two}), 0x6fa063b8a9ef0542},
      {kExact({33, 40, 45, f64, f64, half_range}), 0x98e21ab130d17bf8},
      {kExact({33, 40, 45, f64, f64, tiny}), 0xcdf5be84240e655a},
      {kExact({33, 40, 45, f32, f32, huge}), 0x728d91870cfe568b},
      {kExact({33, 40, 45, f16, f16, special}), 0x694839667b4e6b44},
      {kExact({33, 40, 70, bf16, f32, sparse, 1, -1}), 0xc66a8af83be2700b},
      {kExact({33, 40, 70, f64, bf16, full_precision, 1, 0.3, -1.7, f32, columns, rows}), 0x7455f3c3cd6e21ce},
      {kExact({33, 40, 70, f32, f32, half_range, 1, 1e-3, 1, f64, strided, reversed, columns}), 0x3ff2209fb4690325},
      {kExact({.m = 20, .n = 40, .k = 130, .input = f32, .values = fine_normal, .input_b = bf16}), 0x8522751cd53c0a97},
      {kExact({.m = 20, .n = 40, .k = 300, .input = e4m3, .values = spread, .input_b = e5m2}), 0x9293030c5ea34efa},
      {kExact({.m = 20, .n = 40, .k = 300, .input = i8, .alpha = 0.3, .bias = f16}), 0x74f79048ddd75808},
      {kExact({.m = 9, .n = 40, .k = 70, .input = f64, .output = f64, .form = Form::mixed, .products = 4,
               .repeat_a = 2}), 0x8be8acaf9b5ff2c6},
      {kExact({.m = 100, .n = 40, .k = 70, .bias = bf16, .form = Form::grouped, .products = 5}), 0xc41d6a0df94dbe77},
  });
  // clang-format on
  return kCases;
}

std::span<const GoldenCombine> golden_combines() {
  using enum DType;
  using enum Storage;
  using enum Values;
  static constexpr std::array kCases = std::to_array<GoldenCombine>({
      {{33, 8, 520, bf16, f32, f32}, 0x0a0fdee6426d019d},
      {{33, 8, 264, bf16, bf16, bf16, spread}, 0x1782b0f0d2ffa351},
      {{5, 6, 77, f16, f32, f16, special, misaligned_rows}, 0xd14fbec368fd278f},
      {{20, 2, 130, f32, f32, f32, tiny, columns}, 0x224ee321284b4825},
  });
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

std::span<const GoldenRows> golden_rows() {
  using enum DType;
  using enum RowFunction;
  using enum Storage;
  using enum Values;
  // clang-format off
  static constexpr std::array kCases = std::to_array<GoldenRows>({
      {{mean, 5, 4096, f32, f32}, 0x449e2419e744c089},
      {{mean, 1, 300'007, bf16, f32, spread}, 0xa72e14a26782f0c3},
      {{mean, 70, 333, f64, f64, fine_normal, columns}, 0x7ec953c59128a5cb},
      {{argmax, 3, 128'256, bf16}, 0xfbd8db107c368f41},
      {{argmax, 200, 77, f16, f32, special}, 0x915d0ba66697cbd8},
      {{argmax, 50, 100, f64, f32, sparse, columns}, 0x66a0ce3bc1d74812},
      {{logsumexp, 2, 128'256, bf16, f32}, 0x54d96ab4c354df73},
      {{logsumexp, 300, 5, f32, f32, special}, 0x932731dd03137d36},
      {{logsumexp, 40, 515, f64, f64, spread}, 0x5a5ee947deeb779a},
      {{rms_norm, 9, 4096, bf16, bf16, normal, rows, rows, bf16, {}, bf16}, 0x433db97df0be80bd},
      {{rms_norm, 300, 128, f16, f32, normal, rows, rows, f32}, 0x19ce4407d35e062c},
      {{rms_norm, 30, 577, f32, f32, tiny, misaligned_rows, rows, {}, {}, {}, 0}, 0x385f1b689b94c285},
      {{rms_norm, 2, 70'001, f64, f64, fine_normal, rows, rows, f64, {}, f32}, 0x41d484046aa9edd5},
      {{layer_norm, 33, 768, f32, f32, near_two, rows, rows, f32, f32}, 0x8cec31e466155ffb},
      {{layer_norm, 2, 50'000, bf16, f32, spread, rows, rows, bf16, f16, f32}, 0xe34367a0c2042fee},
      {{layer_norm, 40, 300, f64, f16, special, columns, columns, f64, f64}, 0xe816b356b68afe8e},
      {{softmax, 2, 128'256, bf16, f32}, 0x3b7907ea2c721a5f},
      {{softmax, 1, 300'007, f32, f32}, 0xe020d2e1bdba166e},
      {{softmax, 200, 132, f32, bf16, spread}, 0x20dc0463f818046b},
      {{softmax, 20, 999, f64, f64, spread, reversed}, 0xc9b5b0fc5d75fad6},
      {{safe_softmax, 3000, 2, f16, f16, special}, 0xdbeb39d9164b819d},
      {{log_softmax, 2, 50'257, f32, f32, fine_normal, packed_rows, packed_rows}, 0x61475bbef3002244},
      {{log_softmax, 100, 64, f16, f32, whole_range}, 0xf325f36c88ec75e7},
      {{log_softmax, 100, 30, f64, f64, fine_normal, columns}, 0x4ed899623e5e61cf},
      {{sigmoid, 4, 5000, f32, f32, spread}, 0xac0b890b7376d684},
      {{sigmoid, 3, 7001, bf16, f32, any_bits}, 0x1018f13da9ee9ce9},
      {{sigmoid, 2, 5000, f64, f64, spread}, 0xf76994730a438ad1},
      {{silu, 4, 5000, f32, f32, spread}, 0x2f63a9a8a10352a8},
      {{silu, 3, 7001, bf16, f32, any_bits}, 0x842a13af1f19e270},
      {{silu, 2, 5000, f64, f64, spread}, 0x468cd4aba2f2c548},
      {{gelu, 4, 5000, f32, f32, spread}, 0x7a9663832e1c78ba},
      {{gelu, 3, 7001, bf16, f32, any_bits}, 0xab9c635e4338079b},
      {{gelu, 2, 5000, f64, f64, spread}, 0x5e0743185bd8da04},
      {{gelu_tanh, 4, 5000, f32, f32, spread}, 0xb6ea0fc59da08ef9},
      {{gelu_tanh, 3, 7001, bf16, f32, any_bits}, 0xdbba7bf3a13837c0},
      {{gelu_tanh, 2, 5000, f64, f64, spread}, 0x98e6f79ea1fd2a7e},
  });
  // clang-format on
  return kCases;
}

}  // namespace repro::support
