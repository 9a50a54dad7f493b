#include <fmt/format.h>

#include "bench/benchmarks.hpp"
#include "bench/harness/fill.hpp"
#include "bench/harness/gpu_timing.hpp"
#include "bench/peers/copy_peer.hpp"
#include "src/cases/experts.hpp"

namespace repro::bench {

void bench_combine_experts(const GpuSettings& settings, Report& report) {
  constexpr std::int64_t kSlots = 8;
  constexpr std::int64_t kWidth = 2048;
  const TimedGpu gpu(settings.overlap_launches, &report);
  for (const std::int64_t tokens : {32, 4096}) {
    const std::vector<std::int64_t> order = support::random_order(tokens * kSlots, 1);
    const std::vector<std::int32_t> shuffled(order.begin(), order.end());
    const support::Buffer rows(support::Device::cuda, std::as_bytes(std::span(shuffled)));
    const cases::Cost moved =
        cost(cases::ExpertsSpec{tokens, kSlots, kWidth, DType::bf16, DType::bf16, DType::bf16});
    const auto bytes_read = static_cast<std::size_t>(moved.bytes_read);
    support::Buffer memory(support::Device::cuda, bytes_read + static_cast<std::size_t>(moved.bytes_written));
    fill(memory, {DType::bf16, 1});
    const auto combine = [&] {
      combine_experts(gpu.context, row_major(memory.data(), DType::bf16, tokens * kSlots, kWidth),
                      row_major(rows.data(), DType::i32, tokens, kSlots),
                      row_major(memory.data(), DType::bf16, tokens, kSlots),
                      row_major(memory.data() + bytes_read, DType::bf16, tokens, kWidth));
    };
    report.add(Row{.name = fmt::format("{} tokens, {} experts of {} bf16", tokens, kSlots, kWidth),
                   .m = tokens,
                   .n = kWidth,
                   .k = kSlots,
                   .timings = time_beside_copy(combine, memory, gpu.stream.get()),
                   .by_fastest = true});
  }
}

}  // namespace repro::bench
