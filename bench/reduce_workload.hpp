// A reduction's inputs on a device, and our call on them.
#pragma once

#include <functional>

#include "bench/reduce_cases.hpp"
#include "bench/report.hpp"

namespace repro::bench {

// Result i comes from row i of x. y is there for every operation.
struct ReduceArguments {
  support::Reduction operation;
  ConstMatrixView x;
  ConstVectorView y;
  VectorView out;

  // Whether it is gemv or sums along an axis, however few the rows.
  [[nodiscard]] bool is_matrix() const { return is_matrix_reduction(operation); }
};

struct ReducePeer {
  std::string name;
  // Returns false, having done nothing, if it has no such operation.
  std::function<bool(const ReduceArguments&)> call;
};

void call_repro(const Context& context, const ReduceArguments& arguments, Mode mode);

class ReduceWorkload {
 public:
  ReduceWorkload(const ReduceCase& timed, support::Device device, int copies);

  [[nodiscard]] ReduceArguments arguments(int copy) const;

  // Ours comes first in `timings`. The row has the fastest peer next. It makes one more call, to count what
  // is recomputed.
  [[nodiscard]] Row row(const Context& context, std::vector<Timing> timings) const;

 private:
  ReduceCase case_;
  support::Device device_;
  support::Buffer x_;
  support::Buffer y_;
  support::Buffer out_;
};

}  // namespace repro::bench
