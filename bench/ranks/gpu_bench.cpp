#include <fmt/format.h>

#include "bench/benchmarks.hpp"
#include "bench/harness/fill.hpp"
#include "bench/harness/gpu_timing.hpp"
#include "bench/peers/copy_peer.hpp"
#include "repro/partials.hpp"

namespace repro::bench {
namespace {

struct CombineCase {
  int partials;
  DType input;
  DType output;
  Mode mode = Mode::ordered;
  bool has_epilogue = false;  // a bias, and scales for rows and columns
  std::int64_t rows = 4096;
};

constexpr std::array<CombineCase, 13> kCombineCases{{{2, DType::f32, DType::bf16},
                                                     {4, DType::f32, DType::bf16},
                                                     {8, DType::f32, DType::bf16},
                                                     {2, DType::f32, DType::bf16, Mode::ordered, true},
                                                     {8, DType::f32, DType::bf16, Mode::ordered, true},
                                                     {8, DType::f32, DType::bf16, Mode::ordered, false, 32},
                                                     {2, DType::f32, DType::f32},
                                                     {64, DType::f32, DType::f32, Mode::ordered, false, 512},
                                                     {2, DType::bf16, DType::bf16},
                                                     {8, DType::bf16, DType::bf16},
                                                     {8, DType::f32, DType::f32, Mode::exact},
                                                     {8, DType::bf16, DType::bf16, Mode::exact},
                                                     {8, DType::f64, DType::f64, Mode::exact}}};

}  // namespace

void bench_combine_partials(const GpuSettings& settings, Report& report) {
  constexpr std::int64_t kCols = 4096;
  const TimedGpu gpu(settings.overlap_launches, &report);
  support::Buffer lines(support::Device::cuda, 4 * kCols);
  fill(lines, {DType::f32, 2});
  for (const auto& [partials, input, output, mode, has_epilogue, rows] : kCombineCases) {
    const std::int64_t input_bytes = partials * rows * kCols * size_of(input);
    support::Buffer memory(support::Device::cuda, input_bytes + rows * kCols * size_of(output));
    fill(memory, {input, 1});
    GemmOptions options{mode};
    if (has_epilogue) {
      options.bias = ConstVectorView{lines.data(), DType::f32, kCols};
      options.scale_a = Scale{Scaling::row, row_major(lines.data(), DType::f32, rows, 1)};
      options.scale_b = Scale{Scaling::row, row_major(lines.data(), DType::f32, kCols, 1)};
    }
    const auto batch = strided_batch(row_major(memory.data(), input, rows, kCols), partials, rows * kCols);
    const MatrixView c = row_major(memory.data() + input_bytes, output, rows, kCols);
    report.add(Row{.name = fmt::format("{} x {}x{} {} to {}, {}", partials, rows, kCols, name(input),
                                       name(output), has_epilogue ? "scales and bias" : name(mode)),
                   .m = rows,
                   .n = kCols,
                   .k = partials,
                   .timings = time_beside_copy([&] { combine_partials(gpu.context, batch, c, options); },
                                               memory, gpu.stream.get()),
                   .by_fastest = true});
  }
}

}  // namespace repro::bench
