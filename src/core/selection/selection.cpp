#include "repro/selection.hpp"

#include "src/core/selection/call.hpp"

namespace repro {
namespace {

using core::CallViews;

int checked_row_length(const core::ViewChecks& checks, const char* name, std::int64_t cols, int most_log2) {
  if (cols > 1 << most_log2) {
    core::fail(Status::unsupported, checks.operation, ": ", name, " has ", cols,
               " columns, but may have up to 2^", most_log2);
  }
  return static_cast<int>(cols);
}

void check_sampling_options(const core::ViewChecks& checks, const SamplingOptions& options) {
  if (!options.temperatures && !(options.temperature >= 0)) {
    checks.refuse("temperature is ", options.temperature, " but must be 0 or more");
  }
  if (!options.top_ps && (!(options.top_p > 0) || options.top_p > 1)) {
    checks.refuse("top_p is ", options.top_p, " but must be above 0, and up to 1");
  }
  if (!options.min_ps && (!(options.min_p >= 0) || options.min_p > 1)) {
    checks.refuse("min_p is ", options.min_p, " but must be from 0 to 1");
  }
}

}  // namespace

void top_k(const Context& context, const ConstMatrixView& x, const MatrixView& values,
           const IndexView& columns, SortOrder order) {
  core::TopKCall call{CallViews("top_k")};
  const core::ViewChecks& checks = call.checks;
  const core::NamedView input{"x", x};
  const core::NamedView output{"values", ConstMatrixView(values)};
  call.read(input);
  call.write(output);
  call.write("columns", columns);
  checks.check_same_type(input, output);
  if (order > SortOrder::ascending) checks.refuse("there is no order ", static_cast<int>(order));
  if (values.rows != x.rows || values.cols > x.cols) {
    checks.refuse("x is ", input.shape(), " but values is ", output.shape(),
                  ": it must have as many rows, and no more columns");
  }
  if (columns.size != values.rows * values.cols) {
    checks.refuse("values is ", output.shape(), " but columns has ", columns.size, " elements");
  }
  call.problem = {x.rows,
                  checked_row_length(checks, "x", x.cols, 30),
                  static_cast<int>(values.cols),
                  order == SortOrder::descending,
                  core::without_sizes(x),
                  core::without_sizes(values),
                  columns};
  CallViews::run(call, context);
}

void sample(const Context& context, const ConstMatrixView& logits, const ConstIndexView& seeds,
            const ConstIndexView& positions, const IndexView& tokens, const SamplingOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  core::SampleCall call{CallViews("sample")};
  const core::ViewChecks& checks = call.checks;
  call.read({"logits", logits});
  if (logits.dtype == DType::f64) {
    core::fail(Status::unsupported, "sample: logits is f64, but must be f16, bf16 or f32");
  }
  if (logits.cols == 0) checks.refuse("logits has no columns to choose from");
  check_sampling_options(checks, options);

  const auto for_each_row = [&](const char* name, const auto& view) {
    if (view.size != logits.rows) {
      checks.refuse("logits has ", logits.rows, " rows but ", name, " has ", view.size, " elements");
    }
    return view;
  };
  const auto indices = [&](const char* name, const ConstIndexView& view) {
    call.read(name, for_each_row(name, view));
    return view;
  };
  const auto setting = [&](const char* name, double common, const std::optional<ConstVectorView>& each) {
    if (each) call.read({name, for_each_row(name, *each)});
    return RowSetting{static_cast<float>(common), each.value_or(ConstVectorView{})};
  };
  call.problem = {.rows = logits.rows,
                  .length = checked_row_length(checks, "logits", logits.cols, 23),
                  .logits = core::without_sizes(logits),
                  .seeds = indices("seeds", seeds),
                  .positions = indices("positions", positions),
                  .temperature = setting("temperatures", options.temperature, options.temperatures),
                  .top_p = setting("top_ps", options.top_p, options.top_ps),
                  .min_p = setting("min_ps", options.min_p, options.min_ps),
                  .top_k = options.top_k,
                  .top_ks = options.top_ks ? indices("top_ks", *options.top_ks) : ConstIndexView{},
                  .tokens = tokens,
                  .logprobs = {}};
  call.write("tokens", for_each_row("tokens", tokens));
  if (const std::optional<VectorView>& logprobs = options.logprobs) {
    call.write({"logprobs", for_each_row("logprobs", ConstVectorView(*logprobs))});
    call.problem.logprobs = {logprobs->data, logprobs->dtype, logprobs->stride};
  }
  CallViews::run(call, context);
}

}  // namespace repro
