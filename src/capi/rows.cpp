#include "repro/rows.hpp"

#include "repro/statistics.hpp"
#include "src/capi/boundary.hpp"

using namespace repro::capi;

namespace {

static_assert(REPRO_GELU_TANH == static_cast<int>(repro::Activation::gelu_tanh) + 1);
static_assert(REPRO_NORM_MAX == static_cast<int>(repro::VectorNorm::max) + 1);

using RowReduction = void(const repro::Context&, const repro::ConstRows&, const repro::VectorView&);
using Norm = void(const repro::Context&, const repro::ConstRows&, const repro::Rows&,
                  const repro::NormOptions&);

repro_status reduce_rows(RowReduction* reduction, const repro_context* context,
                         const repro_row_reduce_args* args) {
  return guarded([&] {
    const auto given = read(args);
    reduction(context_of(context), rows_of(given.x, "x"), view_of(given.out, "out"));
  });
}

repro_status normalise(Norm* norm, const repro_context* context, const repro_norm_args* args) {
  return guarded([&] {
    const auto given = read(args, offsetof(repro_norm_args, weight));
    repro::NormOptions options{
        .epsilon = given.epsilon,
        .weight = optional_view_of(given.weight, "weight"),
        .bias = optional_view_of(given.bias, "bias"),
        .mean = optional_view_of(given.mean, "mean"),
        .rstd = optional_view_of(given.rstd, "rstd"),
        .round_before_weight = in_range(given.round_before_weight, 0, 1, "round_before_weight") == 1};
    if (is_present(given.residual.first)) options.residual = rows_of(given.residual, "residual");
    if (is_present(given.sum.first)) options.sum = rows_of(given.sum, "sum");
    norm(context_of(context), rows_of(given.x, "x"), rows_of(given.out, "out"), options);
  });
}

repro_softmax_args read_softmax_args(const repro_softmax_args* callers) {
  return read(callers, offsetof(repro_softmax_args, zero_masked_rows));
}

}  // namespace

repro_status repro_mean(const repro_context* context, const repro_row_reduce_args* args) {
  return reduce_rows(repro::mean, context, args);
}

repro_status repro_logsumexp(const repro_context* context, const repro_row_reduce_args* args) {
  return reduce_rows(repro::logsumexp, context, args);
}

repro_status repro_argmax(const repro_context* context, const repro_argmax_args* args) {
  return guarded([&] {
    const auto given = read(args);
    if (given.out_size < 0) refuse("out_size", " is " + std::to_string(given.out_size));
    repro::argmax(context_of(context), rows_of(given.x, "x"),
                  {given.out, static_cast<std::size_t>(given.out_size)});
  });
}

repro_status repro_rms_norm(const repro_context* context, const repro_norm_args* args) {
  return normalise(repro::rms_norm, context, args);
}

repro_status repro_layer_norm(const repro_context* context, const repro_norm_args* args) {
  return normalise(repro::layer_norm, context, args);
}

repro_status repro_softmax(const repro_context* context, const repro_softmax_args* args) {
  return guarded([&] {
    const auto given = read_softmax_args(args);
    repro::softmax(context_of(context), rows_of(given.x, "x"), rows_of(given.out, "out"),
                   {.zero_masked_rows = in_range(given.zero_masked_rows, 0, 1, "zero_masked_rows") == 1});
  });
}

repro_status repro_log_softmax(const repro_context* context, const repro_softmax_args* args) {
  return guarded([&] {
    const auto given = read_softmax_args(args);
    require_unset(given.zero_masked_rows, "zero_masked_rows", " is set, but only repro_softmax takes it");
    repro::log_softmax(context_of(context), rows_of(given.x, "x"), rows_of(given.out, "out"));
  });
}

repro_status repro_activate(const repro_context* context, const repro_activate_args* args) {
  return guarded([&] {
    const auto given = read(args);
    const int function = in_range(given.function, REPRO_SIGMOID, REPRO_GELU_TANH, "function");
    repro::activate(context_of(context), static_cast<repro::Activation>(function - 1), rows_of(given.x, "x"),
                    rows_of(given.out, "out"));
  });
}

repro_status repro_prefix_sum(const repro_context* context, const repro_prefix_sum_args* args) {
  return guarded([&] {
    const auto given = read(args);
    repro::prefix_sum(context_of(context), rows_of(given.x, "x"), rows_of(given.out, "out"));
  });
}

repro_status repro_variance(const repro_context* context, const repro_variance_args* args) {
  return guarded([&] {
    const auto given = read(args, offsetof(repro_variance_args, root));
    repro::variance(
        context_of(context), rows_of(given.x, "x"), view_of(given.out, "out"),
        {given.correction, in_range(given.root, 0, 1, "root") == 1, optional_view_of(given.mean, "mean")});
  });
}

repro_status repro_vector_norm(const repro_context* context, const repro_vector_norm_args* args) {
  return guarded([&] {
    const auto given = read(args);
    const int norm = in_range(given.norm, REPRO_NORM_L1, REPRO_NORM_MAX, "norm");
    repro::vector_norm(context_of(context), static_cast<repro::VectorNorm>(norm - 1), rows_of(given.x, "x"),
                       view_of(given.out, "out"));
  });
}
