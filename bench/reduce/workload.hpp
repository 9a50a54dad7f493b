// A reduction's inputs on a device, and our call on them.
#pragma once

#include <functional>

#include "bench/harness/report.hpp"
#include "bench/reduce/suites.hpp"

namespace repro::bench {

// Here y is there for every operation.
using cases::ReduceArguments;

struct ReducePeer {
  std::string name;
  // Returns false, having done nothing, if it has no such operation.
  std::function<bool(const ReduceArguments&)> call;
};

inline std::int64_t bytes_read(const ReductionCase& timed) {
  return static_cast<std::int64_t>(cost(timed).bytes_read);
}

class ReduceWorkload {
 public:
  ReduceWorkload(const ReductionCase& timed, support::Device device, int copies);

  [[nodiscard]] ReduceArguments arguments(int copy) const;

  // Ours comes first in `timings`. It makes one more call, to count what is recomputed.
  [[nodiscard]] Row row(const Context& context, std::vector<Timing> timings) const;

 private:
  ReductionCase case_;
  support::Device device_;
  support::Buffer x_;
  support::Buffer y_;
  support::Buffer out_;
};

}  // namespace repro::bench
