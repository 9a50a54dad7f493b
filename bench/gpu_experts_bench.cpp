#include <fmt/format.h>

#include "bench/copy_peer.hpp"
#include "bench/fill.hpp"
#include "bench/gpu_bench.hpp"
#include "bench/gpu_timing.hpp"
#include "src/core/backend.hpp"

namespace repro::bench {

void bench_combine_experts(const GpuSettings& settings, Report& report) {
  constexpr std::int64_t kSlots = 8;
  constexpr std::int64_t kWidth = 2048;
  const support::Stream stream = first_stream();
  const Context context = Context::cuda(stream.get());
  core::Backend::of(context).tuning.overlap_launches = settings.overlap_launches;
  report.note("gpu", context.description());
  for (const std::int64_t tokens : {32, 4096}) {
    const std::vector<std::int64_t> order = support::random_order(tokens * kSlots, 1);
    const std::vector<std::int32_t> shuffled(order.begin(), order.end());
    const support::Buffer rows(support::Device::cuda, std::as_bytes(std::span(shuffled)));
    const std::int64_t bytes = 2 * tokens * (kSlots + 1) * kWidth;
    support::Buffer memory(support::Device::cuda, bytes);
    fill(memory, {DType::bf16, 1});
    const auto combine = [&] {
      combine_experts(context, row_major(memory.data(), DType::bf16, tokens * kSlots, kWidth),
                      row_major(rows.data(), DType::i32, tokens, kSlots),
                      row_major(memory.data(), DType::bf16, tokens, kSlots),
                      row_major(memory.data() + 2 * tokens * kSlots * kWidth, DType::bf16, tokens, kWidth));
    };
    report.add(Row{.name = fmt::format("{} tokens, {} experts of {} bf16", tokens, kSlots, kWidth),
                   .m = tokens,
                   .n = kWidth,
                   .k = kSlots,
                   .timings = time_beside_copy(combine, memory, stream.get()),
                   .by_fastest = true});
  }
}

}  // namespace repro::bench
