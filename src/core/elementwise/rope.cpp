#include <algorithm>
#include <tuple>

#include "kernels/arith/float_environment.hpp"
#include "repro/elementwise.hpp"
#include "src/core/backend.hpp"
#include "src/core/elementwise/call.hpp"
#include "src/core/elementwise/tensor_checks.hpp"

namespace repro {
namespace {

// Of one token, so that a GPU's grid can cover them.
constexpr std::int64_t kMaxRopeElements = 1 << 22;

template <class Void>
RopeProblem::Heads<Void> rope_heads_of(const BasicTensorView<Void>& view) {
  const auto stride = [&](int from_last) {
    const int dimension = view.dimensions - 1 - from_last;
    return dimension >= 0 && view.shape[dimension] > 1 ? view.strides[dimension] : 0;
  };
  return {view.data, stride(3), stride(2), stride(1), stride(0)};
}

// All but where the angles come from. x is the first input.
core::RopeCall rope_call_of(const ConstTensorView& x_view, const TensorView& written,
                            const RopeOptions& options) {
  core::RopeCall call{{{"rope"}}};
  const core::ViewChecks& checks = call.checks;
  const ConstTensorView out_view = written;
  const core::NamedTensor x{"x", x_view};
  const core::NamedTensor out{"out", out_view};
  check_tensor(checks, x);
  check_output_tensor(checks, out);
  check_below_f64(checks, "x", x_view.dtype);
  const int count = x_view.dimensions;
  if (count != 3 && count != 4)
    checks.refuse("x has the shape ", x.shape(), ", but must be [tokens, heads, width] or a batch of those");
  if (out_view.dimensions != count ||
      !std::equal(x_view.shape.begin(), x_view.shape.begin() + count, out_view.shape.begin())) {
    checks.refuse("x has the shape ", x.shape(), " but out has ", out.shape());
  }
  call.inputs[0] = x.cover();
  call.output = out.cover();
  checks.check_same_type(call.inputs[0], call.output);
  if (options.pairing > Pairing::neighbours)
    checks.refuse("there is no pairing ", static_cast<int>(options.pairing));

  RopeProblem& problem = call.problem;
  problem.batch = count == 4 ? x_view.shape[0] : 1;
  problem.tokens = x_view.shape[count - 3];
  problem.heads = x_view.shape[count - 2];
  problem.width = x_view.shape[count - 1];
  if (problem.heads > 0 && problem.width > kMaxRopeElements / problem.heads) {
    core::fail(Status::unsupported, "rope: x has the shape ", x.shape(), ", but a token may have at most ",
               kMaxRopeElements, " elements");
  }
  if (!x.empty() && problem.batch * problem.tokens > INT32_MAX)
    core::fail(Status::unsupported, "rope: x has the shape ", x.shape(), ", but must have under 2^31 tokens");
  problem.dtype = x_view.dtype;
  problem.step_type = options.round_each_step ? x_view.dtype : DType::f32;
  problem.pairing = options.pairing;
  problem.scale = static_cast<float>(options.scale);
  problem.x = rope_heads_of(x_view);
  problem.out = rope_heads_of(written);
  return call;
}

// `angles` has a column for each pair.
void set_rope_pairs(core::RopeCall& call, const core::NamedView& angles) {
  call.checks.check_layout(angles);
  check_below_f64(call.checks, angles.name, angles.view.dtype);
  const std::int64_t pairs = call.problem.pairs = angles.view.cols;
  if (pairs > call.problem.width / 2)
    call.checks.refuse(angles.name, " has ", pairs, " pairs, but a head has ", call.problem.width,
                       " elements");
  if (pairs > RopeProblem::kMaxPairs) {
    core::fail(Status::unsupported, "rope: ", angles.name, " has ", pairs, " pairs, but may have at most ",
               RopeProblem::kMaxPairs);
  }
}

void set_rope_entries(core::RopeCall& call, const char* what, std::int64_t entries) {
  RopeProblem& problem = call.problem;
  problem.shares_positions = entries == problem.tokens;
  std::int64_t all = 0;
  if (problem.shares_positions ||
      (!__builtin_mul_overflow(problem.batch, problem.tokens, &all) && entries == all))
    return;
  call.checks.refuse(what, " is for ", entries, " tokens, but x has ", problem.batch, " sequences of ",
                     problem.tokens);
}

void set_rope_positions(core::RopeCall& call, const ConstIndexView& positions) {
  call.inputs[1] = checked_indices(call.checks, "positions", positions);
  call.problem.positions = positions;
  set_rope_entries(call, "positions", positions.size);
}

void run_rope(const Context& context, core::RopeCall& call) {
  const auto layout = [](const auto& heads) {
    return std::tuple<const void*, std::int64_t, std::int64_t, std::int64_t, std::int64_t>(
        heads.data, heads.batch_stride, heads.token_stride, heads.head_stride, heads.element_stride);
  };
  if (layout(call.problem.x) == layout(call.problem.out)) call.inputs[0] = {};
  if (!call.output.empty()) core::Backend::of(context).run(call);
}

}  // namespace

void rope(const Context& context, const ConstTensorView& x, const ConstIndexView& positions,
          const ConstVectorView& frequencies, const TensorView& out, const RopeOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  core::RopeCall call = rope_call_of(x, out, options);
  set_rope_positions(call, positions);
  set_rope_pairs(call, call.inputs[2] = {"frequencies", frequencies});
  call.problem.frequencies = frequencies;
  run_rope(context, call);
}

void rope(const Context& context, const ConstTensorView& x, const RopeTables& tables, const TensorView& out,
          const RopeOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  core::RopeCall call = rope_call_of(x, out, options);
  const core::NamedView& cos = call.inputs[2] = {"cos", tables.cos};
  const core::NamedView& sin = call.inputs[3] = {"sin", tables.sin};
  set_rope_pairs(call, cos);
  set_rope_pairs(call, sin);
  if (tables.cos.rows != tables.sin.rows || tables.cos.cols != tables.sin.cols)
    call.checks.refuse("cos is ", cos.shape(), " but sin is ", sin.shape());
  tables.positions ? set_rope_positions(call, *tables.positions)
                   : set_rope_entries(call, "cos", tables.cos.rows);
  call.problem.has_tables = true;
  call.problem.table_rows = tables.cos.rows;
  call.problem.cos = core::without_sizes(tables.cos);
  call.problem.sin = core::without_sizes(tables.sin);
  run_rope(context, call);
}

}  // namespace repro
