#include "repro/reduce.hpp"

#include "src/capi/boundary.hpp"

using namespace repro::capi;

namespace {

using Reduction = void(const repro::Context&, const repro::ConstVectorView&, const repro::ScalarView&,
                       const repro::ReduceOptions&);

repro_reduce_args read_reduce_args(const repro_reduce_args* callers) {
  return read(callers, offsetof(repro_reduce_args, mode));
}

repro::ScalarView out_of(const repro_reduce_args& args) {
  return {args.out, dtype_from(args.out_dtype, "out")};
}

repro_status reduce_one_vector(Reduction* reduction, const repro_context* context,
                               const repro_reduce_args* args) {
  return guarded([&] {
    const auto given = read_reduce_args(args);
    require_unset(given.y, "y", " is set, but only repro_dot takes it");
    reduction(context_of(context), view_of(given.x, "x"), out_of(given), {mode_from(given.mode)});
  });
}

}  // namespace

repro_status repro_sum(const repro_context* context, const repro_reduce_args* args) {
  return reduce_one_vector(repro::sum, context, args);
}

repro_status repro_asum(const repro_context* context, const repro_reduce_args* args) {
  return reduce_one_vector(repro::asum, context, args);
}

repro_status repro_nrm2(const repro_context* context, const repro_reduce_args* args) {
  return reduce_one_vector(repro::nrm2, context, args);
}

repro_status repro_dot(const repro_context* context, const repro_reduce_args* args) {
  return guarded([&] {
    const auto given = read_reduce_args(args);
    repro::dot(context_of(context), view_of(given.x, "x"), view_of(given.y, "y"), out_of(given),
               {mode_from(given.mode)});
  });
}

repro_status repro_sum_axis(const repro_context* context, const repro_sum_axis_args* args) {
  return guarded([&] {
    const auto given = read(args, offsetof(repro_sum_axis_args, mode));
    repro::sum(context_of(context), view_of(given.x, "x"), in_range(given.axis, 0, 1, "axis"),
               view_of(given.out, "out"), {mode_from(given.mode)});
  });
}
