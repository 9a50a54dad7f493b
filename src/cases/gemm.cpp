#include "src/cases/gemm.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "kernels/arith/scale_factors.hpp"
#include "repro/error.hpp"

namespace repro::cases {
namespace {

using support::Stack;

constexpr std::array kFormNames{"dense", "strided", "interleaved",     "pointers",
                                "mixed", "grouped", "grouped pointers"};

enum Role : std::uint8_t { kOfA, kOfB, kOfC };

Stack stack_of(const SampleSpec& spec, Role role) {
  using enum support::Stacking;
  const std::int64_t count =
      spec.products / std::array<std::int64_t, 3>{spec.repeat_a, spec.repeat_b, 1}[role];
  switch (spec.form) {
    case Form::dense: break;
    case Form::strided: return {count, consecutive};
    case Form::interleaved: return {count, interleaved};
    case Form::pointers: return {count, scattered};
    case Form::mixed: return {count, std::array{consecutive, scattered, interleaved}[role]};
    case Form::grouped:
    case Form::grouped_pointers:
      if (role == kOfB) return {spec.products, spec.form == Form::grouped ? consecutive : scattered};
  }
  return {};
}

HostMatrix factors_of(const SampleSpec& spec, Role role) {
  const std::optional<Scaling> kind = role == kOfA ? spec.scale_a : spec.scale_b;
  if (!kind) return {DType::f32, 0, 0, spec.scales};
  HostMatrix factors(DType::f32, arith::factor_rows(*kind, role == kOfA ? spec.m : spec.n),
                     arith::factor_cols(*kind, spec.k), spec.scales, 0,
                     {spec.per_product ? stack_of(spec, role).count : 1});
  factors.fill(spec.scale_values, ~(2 * spec.seed + role));
  return factors;
}

}  // namespace

HostMatrix uneven_group_ends(std::int64_t rows, std::int64_t groups, Storage storage, std::uint64_t seed) {
  HostMatrix ends(DType::i32, 1, groups, storage);
  if (groups == 0) return ends;
  std::mt19937_64 engine(seed);
  const std::uint64_t used_rows = rows - rows / 8;
  std::vector<std::uint64_t> cuts(groups);
  for (std::uint64_t& cut : cuts) cut = engine() % (used_rows + 1);
  std::ranges::sort(cuts);
  cuts.back() = used_rows;
  // With more than one group, every fourth is empty. The seed says which.
  for (auto group = static_cast<std::int64_t>(seed % 4); group < groups && groups > 1; group += 4) {
    cuts[group] = group == 0 ? 0 : cuts[group - 1];
  }
  for (std::int64_t group = 0; group < groups; ++group) ends.set_bits(0, group, cuts[group]);
  return ends;
}

SampleSpec pinned(SampleSpec spec, Arithmetic tensor_cores) {
  const bool halves = size_of(spec.input) == 2 && size_of(spec.b_type()) == 2;
  if (spec.is_fp8()) {
    spec.arithmetic = spec.arithmetic.value_or(Arithmetic::hopper);
  } else if (spec.arithmetic ? spec.arithmetic <= Arithmetic::ampere : halves) {
    spec.arithmetic = tensor_cores;
  } else {
    spec.arithmetic = spec.input == DType::i8 ? Arithmetic::integer : Arithmetic::ieee;
  }
  return spec;
}

bool offers(const Context& context, const SampleSpec& spec) {
  const auto one = [](DType dtype) { return MatrixView{nullptr, dtype, 1, 1, 1, 1}; };
  try {
    gemm_scratch_size(context, one(spec.input), one(spec.b_type()), one(spec.output),
                      {spec.mode, spec.arithmetic});
  } catch (const Error& error) {
    return error.status() != Status::unsupported;
  }
  return true;
}

std::string describe(const SampleSpec& spec) {
  std::string text = fmt::format("{}x{}x{} {} to {}, {} values", spec.m, spec.n, spec.k, name(spec.input),
                                 name(spec.output), name(spec.values));
  const SampleSpec plain;
  if (spec.mode != plain.mode) text += fmt::format(", {}", name(spec.mode));
  if (spec.input_b) text += fmt::format(", b in {}", name(*spec.input_b));
  if (spec.arithmetic) text += fmt::format(", {}", name(*spec.arithmetic));
  if (spec.split_k != plain.split_k) text += fmt::format(", split_k {}", spec.split_k);
  if (spec.alpha != plain.alpha) text += fmt::format(", alpha {}", spec.alpha);
  if (spec.beta != plain.beta) text += fmt::format(", beta {}", spec.beta);
  if (spec.bias) text += fmt::format(", {} bias", name(*spec.bias));
  const auto add_storage = [&](char matrix, Storage storage, Storage usual) {
    if (storage != usual) text += fmt::format(", {} {}", matrix, name(storage));
  };
  add_storage('a', spec.a, plain.a);
  add_storage('b', spec.b, plain.b);
  add_storage('c', spec.c, plain.c);
  for (const auto& [matrix, kind] : {std::pair{'a', spec.scale_a}, {'b', spec.scale_b}}) {
    if (kind) text += fmt::format(", {} scales for {}", support::name(*kind), matrix);
  }
  if (spec.scale_a || spec.scale_b) {
    text += fmt::format(" ({} values in {})", name(spec.scale_values), name(spec.scales));
  }
  if (spec.form != plain.form) {
    text += fmt::format(", {} products ({})", spec.products, kFormNames.at(static_cast<int>(spec.form)));
  }
  if (spec.repeat_a != 1 || spec.repeat_b != 1) {
    text += fmt::format(", a serves {} and b {}", spec.repeat_a, spec.repeat_b);
  }
  if (!spec.per_product) text += ", shared bias and scales";
  if (spec.seed != plain.seed) text += fmt::format(", seed {}", spec.seed);
  return text;
}

Cost cost(const SampleSpec& spec) {
  const auto rows = static_cast<double>(spec.all_rows());
  const auto n = static_cast<double>(spec.n);
  const auto k = static_cast<double>(spec.k);
  return {2 * rows * n * k,
          (rows * size_of(spec.input) + static_cast<double>(spec.products) * n * size_of(spec.b_type())) * k,
          rows * n * size_of(spec.output)};
}

PlacedCase place(const SampleSpec& spec, Device device) {
  const auto owned = std::make_shared<Owned<Sample, PlacedSample>>(spec, device);
  return {describe(spec), [=](const Context& context) { owned->placed.call_gemm(context); },
          [=] { return Outputs{owned->placed.read_c()}; }};
}

Sample::Sample(const SampleSpec& description)
    : spec(description),
      a(spec.input, spec.m, spec.k, spec.a, 0, stack_of(spec, kOfA)),
      b(spec.b_type(), spec.k, spec.n, spec.b, 0, stack_of(spec, kOfB)),
      c(spec.output, spec.m, spec.n, spec.c, 0, stack_of(spec, kOfC)),
      bias(spec.bias.value_or(DType::f32), spec.per_product ? spec.products : 1, spec.n, spec.c),
      scale_a(factors_of(spec, kOfA)),
      scale_b(factors_of(spec, kOfB)),
      group_ends(uneven_group_ends(spec.m, is_grouped(spec.form) ? spec.products : 0, spec.c, spec.seed)) {
  a.fill(spec.values, 4 * spec.seed);
  b.fill(spec.values, 4 * spec.seed + 1);
  if (spec.beta != 0) c.fill(spec.values, 4 * spec.seed + 2);
  bias.fill(spec.values, 4 * spec.seed + 3);
}

PlacedSample::PlacedSample(const Sample& sample, Device device)
    : sample_(sample),
      a_(sample.a, device),
      b_(sample.b, device),
      c_(sample.c, device),
      bias_(sample.bias, device),
      scale_a_(sample.scale_a, device),
      scale_b_(sample.scale_b, device),
      group_ends_(sample.group_ends, device) {}

std::optional<ConstVectorView> PlacedSample::group_ends() const {
  if (!is_grouped(sample_.spec.form)) return std::nullopt;
  return support::first_row(group_ends_.view());
}

GemmOptions PlacedSample::options() const {
  const SampleSpec& spec = sample_.spec;
  GemmOptions result = spec.options();
  if (spec.bias) {
    result.bias = support::first_row(bias_.view());
    result.bias_batch_stride = bias_.view().rows > 1 ? bias_.view().row_stride : 0;
  }
  if (spec.scale_a) result.scale_a = Scale{*spec.scale_a, scale_a_.view(), sample_.scale_a.batch_stride()};
  if (spec.scale_b) result.scale_b = Scale{*spec.scale_b, scale_b_.view(), sample_.scale_b.batch_stride()};
  return result;
}

ScratchSize PlacedSample::scratch_size(const Context& context) const {
  return with_arguments(
      [&](const auto&... views) { return gemm_scratch_size(context, views..., options()); });
}

void PlacedSample::call_gemm(const Context& context, const GemmOptions& chosen) const {
  with_arguments([&](const auto&... views) { gemm(context, views..., chosen); });
}

HostMatrix PlacedSample::run(const Context& context) {
  reset_c();
  call_gemm(context);
  return read_c();
}

std::vector<Golden<SampleSpec>> golden_products(Arithmetic arithmetic) {
  using enum Arithmetic;
  using enum DType;
  using enum Scaling;
  using enum Storage;
  using enum Values;
  struct Row {
    SampleSpec spec;
    std::uint64_t fingerprint;
    std::uint64_t on_ampere = 0;  // where that arithmetic can replace `hopper`
  };
  // clang-format off
  static constexpr std::array kRows = std::to_array<Row>({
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
      // the same, widened to f16
      {{.m = 70, .n = 130, .k = 300, .input = e4m3, .output = f32, .values = spread, .arithmetic = hopper_f16},
       0xf899f065b561ac8b, 0x30f174975e95ef19},
      {{.m = 40, .n = 40, .k = 64, .input = e4m3, .output = f32, .values = tiny, .arithmetic = hopper_f16,
        .input_b = e5m2}, 0xd2f97fd1fd888cf0, 0xd2f97fd1fd888cf0},
      {{.m = 64, .n = 64, .k = 32, .input = e5m2, .output = f32, .values = any_bits, .arithmetic = hopper_f16,
        .input_b = e4m3}, 0xc8ea0fa310112dfc, 0x5d72a1779631b8c9},
      {{.m = 20, .n = 70, .k = 300, .input = e4m3, .output = bf16, .bias = bf16, .a = columns, .b = rows,
        .arithmetic = hopper_f16, .scale_a = row, .scale_b = row}, 0x2ebbc3255a67257f, 0x2ebbc3255a67257f},
      {{.m = 20, .n = 140, .k = 600, .input = e4m3, .output = f32, .values = spread, .split_k = 2,
        .arithmetic = hopper_f16, .scale_a = block_1x128, .scale_b = block_128x128}, 0x864c3d5737fe8a03, 0x5da47aa63829bab6},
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
  std::vector<Golden<SampleSpec>> results;
  const bool on_ampere = arithmetic == ampere || arithmetic == ampere_f16;
  for (const Row& each : kRows) {
    SampleSpec spec = pinned(each.spec, on_ampere ? ampere : hopper);
    if (on_ampere && spec.arithmetic == hopper_f16) spec.arithmetic = ampere_f16;
    if (spec.arithmetic == arithmetic)
      results.push_back({spec, on_ampere ? each.on_ampere : each.fingerprint});
  }
  return results;
}

std::vector<Golden<SampleSpec>> golden_exact_products() {
  using enum DType;
  using enum Storage;
  using enum Values;
  // clang-format off
  std::vector<Golden<SampleSpec>> results{
      {{136, 130, 200, f32, f32, fine_normal}, 0x78cd44769b19c2b8},
      {{70, 130, 200, f64, f64}, 0x36d42e17555c8e96},
      {{130, 70, 200, bf16, bf16}, 0x4cd81b249ac7f8a1},
      {{17, 130, 300, f16, f32}, 0x8f0c5ed2a9f47e0c},
      {{1, 70, 1500, f32, f64, spread}, 0x58b0c5e366d3f216},
      {{2, 3, 140'001, bf16, f32, near_two}, 0x6fa063b8a9ef0542},
      {{33, 40, 45, f64, f64, half_range}, 0x98e21ab130d17bf8},
      {{33, 40, 45, f64, f64, tiny}, 0xcdf5be84240e655a},
      {{33, 40, 45, f32, f32, huge}, 0x728d91870cfe568b},
      {{33, 40, 45, f16, f16, special}, 0x694839667b4e6b44},
      {{33, 40, 70, bf16, f32, sparse, 1, -1}, 0xc66a8af83be2700b},
      {{33, 40, 70, f64, bf16, full_precision, 1, 0.3, -1.7, f32, columns, rows}, 0x7455f3c3cd6e21ce},
      {{33, 40, 70, f32, f32, half_range, 1, 1e-3, 1, f64, strided, reversed, columns}, 0x3ff2209fb4690325},
      {{.m = 20, .n = 40, .k = 130, .input = f32, .values = fine_normal, .input_b = bf16}, 0x8522751cd53c0a97},
      {{.m = 20, .n = 40, .k = 300, .input = e4m3, .values = spread, .input_b = e5m2}, 0x9293030c5ea34efa},
      {{.m = 20, .n = 40, .k = 300, .input = i8, .alpha = 0.3, .bias = f16}, 0x74f79048ddd75808},
      {{.m = 9, .n = 40, .k = 70, .input = f64, .output = f64, .form = Form::mixed, .products = 4,
        .repeat_a = 2}, 0x8be8acaf9b5ff2c6},
      {{.m = 100, .n = 40, .k = 70, .bias = bf16, .form = Form::grouped, .products = 5}, 0xc41d6a0df94dbe77},
  };
  // clang-format on
  for (Golden<SampleSpec>& golden : results) golden.spec.mode = Mode::exact;
  return results;
}

}  // namespace repro::cases
