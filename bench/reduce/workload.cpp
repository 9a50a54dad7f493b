#include "bench/reduce/workload.hpp"

#include <algorithm>

#include "bench/harness/fill.hpp"
#include "bench/harness/recomputed.hpp"

namespace repro::bench {

ReduceWorkload::ReduceWorkload(const ReductionCase& timed, support::Device device, int copies)
    : case_(timed),
      device_(device),
      x_(device, (copies * timed.results * timed.length + 1) * size_of(timed.input)),
      y_(device, ((reads_y(timed.operation) || timed.results > 1 ? copies * timed.length : 0) + 1) *
                     size_of(timed.input)),
      out_(device, timed.results * sizeof(double)) {
  if (timed.cancel) {
    fill_halves(x_, timed.length * size_of(timed.input), {timed.input, 1, support::Values::whole_range},
                true);
    fill_halves(y_, timed.length * size_of(timed.input), {timed.input, 2, support::Values::whole_range},
                false);
  } else {
    fill(x_, {timed.input, 1, support::Values::fine_normal});
    fill(y_, {timed.input, 2, support::Values::fine_normal});
  }
}

ReduceArguments ReduceWorkload::arguments(int copy) const {
  const auto start = [&](const support::Buffer& buffer, std::int64_t elements) {
    const std::size_t offset = (copy * elements + case_.x_offset) * size_of(case_.input);
    return buffer.data() + std::min(offset, buffer.size());
  };
  const std::byte* x = start(x_, case_.results * case_.length);
  return {case_.operation,
          case_.x == support::Storage::columns
              ? row_major(x, case_.input, case_.length, case_.results).transposed()
              : row_major(x, case_.input, case_.results, case_.length),
          {start(y_, case_.length), case_.input, case_.length},
          {out_.data(), case_.output, case_.results}};
}

Row ReduceWorkload::row(const Context& context, std::vector<Timing> timings) const {
  const std::uint64_t recomputed =
      count_recomputed(context, device_, [&] { arguments(0).call(context, {case_.mode}); });
  return {.name = row_name(case_),
          .m = case_.results,
          .n = 1,
          .k = case_.length,
          .timings = std::move(timings),
          .bytes = bytes_read(case_),
          .recomputed = recomputed,
          .by_fastest = true};
}

}  // namespace repro::bench
