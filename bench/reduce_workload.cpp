#include "bench/reduce_workload.hpp"

#include <algorithm>

#include "bench/fill.hpp"
#include "bench/recomputed.hpp"
#include "repro/repro.hpp"

namespace repro::bench {
namespace {

using support::Reduction;

}  // namespace

void call_repro(const Context& context, const ReduceArguments& arguments, Mode mode) {
  const auto& [operation, x, y, out] = arguments;
  const ScalarView scalar{out.data, out.dtype};
  switch (operation) {
    case Reduction::sum: return sum(context, support::first_row(x), scalar, {mode});
    case Reduction::asum: return asum(context, support::first_row(x), scalar, {mode});
    case Reduction::dot: return dot(context, support::first_row(x), y, scalar, {mode});
    case Reduction::nrm2: return nrm2(context, support::first_row(x), scalar, {mode});
    case Reduction::gemv: return gemv(context, x, y, out, {.mode = mode});
    default: return sum(context, x, 1, out, {mode});
  }
}

ReduceWorkload::ReduceWorkload(const ReduceCase& timed, support::Device device, int copies)
    : case_(timed),
      device_(device),
      x_(device, (copies * timed.results * timed.length + 1) * size_of(timed.input)),
      y_(device,
         ((timed.reads_y() || timed.results > 1 ? copies * timed.length : 0) + 1) * size_of(timed.input)),
      out_(device, timed.results * sizeof(double)) {
  if (timed.hard) {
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
    const std::size_t offset = (copy * elements + (case_.misaligned ? 1 : 0)) * size_of(case_.input);
    return buffer.data() + std::min(offset, buffer.size());
  };
  const std::byte* x = start(x_, case_.results * case_.length);
  return {case_.operation,
          case_.by_columns ? row_major(x, case_.input, case_.length, case_.results).transposed()
                           : row_major(x, case_.input, case_.results, case_.length),
          {start(y_, case_.length), case_.input, case_.length},
          {out_.data(), case_.output(), case_.results}};
}

Row ReduceWorkload::row(const Context& context, std::vector<Timing> timings) const {
  const std::uint64_t recomputed =
      count_recomputed(context, device_, [&] { call_repro(context, arguments(0), case_.mode); });
  std::ranges::sort(timings.begin() + 1, timings.end(), {}, &Timing::microseconds);
  return {.name = case_.name(),
          .m = case_.results,
          .n = 1,
          .k = case_.length,
          .timings = timings,
          .bytes = case_.bytes_read(),
          .recomputed = recomputed};
}

}  // namespace repro::bench
