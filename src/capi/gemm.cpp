#include "src/capi/gemm.hpp"

namespace repro::capi {
namespace {

static_assert(REPRO_SCALE_BLOCK_128X128 == static_cast<int>(Scaling::block_128x128) + 1);

std::optional<Scale> scale_of(const repro_scale& scale, const char* kind_name, const char* factors_name) {
  if (scale.kind == 0) {
    require_unset(scale.factors.data, factors_name, " is set, but the scale has no kind");
    return std::nullopt;
  }
  const int kind = in_range(scale.kind, 0, REPRO_SCALE_BLOCK_128X128, kind_name);
  return Scale{static_cast<Scaling>(kind - 1), view_of(scale.factors, factors_name), scale.batch_stride};
}

// The options that every kind of product has.
template <class Args>
GemmOptions finishing_options(const Args& args) {
  return {.mode = mode_from(args.mode),
          .alpha = args.alpha,
          .beta = args.beta,
          .bias = optional_view_of(args.bias, "bias"),
          .scale_a = scale_of(args.scale_a, "scale_a.kind", "scale_a.factors"),
          .scale_b = scale_of(args.scale_b, "scale_b.kind", "scale_b.factors")};
}

// The options that gemm and gemv share.
template <class Args>
GemmOptions product_options(const Args& args) {
  GemmOptions options = finishing_options(args);
  options.split_k = split_k_from(args.split_k);
  options.arithmetic = arithmetic_from(args.arithmetic);
  return options;
}

// Refuses what the form does not take.
repro_gemm_args read_gemm_args(const repro_gemm_args* callers) {
  constexpr const char* kNotTaken = " is set, but `form` does not take it";
  const repro_gemm_args args = read(callers, offsetof(repro_gemm_args, mode));
  const int form = in_range(args.form, REPRO_DENSE, REPRO_GROUPED, "form");
  if (form != REPRO_GROUPED) require_unset(args.group_ends, "group_ends", kNotTaken);
  if (form != REPRO_BATCHED) {
    require_unset(args.a_batch, "a_batch", kNotTaken);
    require_unset(args.c_batch, "c_batch", kNotTaken);
  }
  if (form == REPRO_DENSE) require_unset(args.b_batch, "b_batch", kNotTaken);
  return args;
}

DenseProduct first_product(const repro_gemm_args& args) {
  DenseProduct product{view_of(args.a, "a"), view_of(args.b, "b"), view_of(args.c, "c"),
                       product_options(args)};
  product.options.bias_batch_stride = args.bias_batch_stride;
  return product;
}

// Calls `function` with the arguments of the C++ overload that the form names.
template <class Function>
auto call_in_form(const repro_gemm_args* callers, const Function& function) {
  const repro_gemm_args args = read_gemm_args(callers);
  const auto [a, b, c, options] = first_product(args);
  if (args.form == REPRO_BATCHED) {
    return function(batch_of(a, args.a_batch), batch_of(b, args.b_batch), batch_of(c, args.c_batch), options);
  }
  if (args.form == REPRO_GROUPED) {
    return function(a, batch_of(b, args.b_batch), c, view_of(args.group_ends, "group_ends"), options);
  }
  return function(a, b, c, options);
}

}  // namespace

DenseProduct read_dense_product(const repro_gemm_args* callers) {
  const repro_gemm_args args = read_gemm_args(callers);
  require_unset(args.form, "form", " is set, but a product across ranks is dense");
  return first_product(args);
}

GemmOptions options_of(const repro_combine_partials_args& args) { return finishing_options(args); }

MatrixBatch batch_of(const MatrixView& first, const repro_batch& batch) {
  return {batch.count, first, batch.stride, static_cast<void* const*>(batch.pointers)};
}

void store(const ScratchSize& size, std::uint64_t* minimum_bytes, std::uint64_t* preferred_bytes) {
  if (minimum_bytes != nullptr) *minimum_bytes = size.minimum_bytes;
  if (preferred_bytes != nullptr) *preferred_bytes = size.preferred_bytes;
}

}  // namespace repro::capi

using namespace repro::capi;

repro_status repro_gemm(const repro_context* context, const repro_gemm_args* args) {
  return guarded(
      [&] { call_in_form(args, [&](const auto&... all) { repro::gemm(context_of(context), all...); }); });
}

repro_status repro_gemm_scratch_size(const repro_context* context, const repro_gemm_args* args,
                                     uint64_t* minimum_bytes, uint64_t* preferred_bytes) {
  return guarded([&] {
    const repro::ScratchSize size = call_in_form(
        args, [&](const auto&... all) { return repro::gemm_scratch_size(context_of(context), all...); });
    store(size, minimum_bytes, preferred_bytes);
  });
}

repro_status repro_gemv(const repro_context* context, const repro_gemv_args* args) {
  return guarded([&] {
    const auto given = read(args, offsetof(repro_gemv_args, mode));
    repro::gemv(context_of(context), view_of(given.a, "a"), view_of(given.x, "x"), view_of(given.y, "y"),
                product_options(given));
  });
}

repro_status repro_combine_experts(const repro_context* context, const repro_combine_experts_args* args) {
  return guarded([&] {
    const auto given = read(args);
    repro::combine_experts(context_of(context), view_of(given.outputs, "outputs"),
                           view_of(given.rows, "rows"), view_of(given.weights, "weights"),
                           view_of(given.out, "out"));
  });
}
