#include "src/core/partials/partial_call.hpp"

#include <algorithm>
#include <bit>

#include "kernels/arith/float_environment.hpp"
#include "kernels/arith/scale_factors.hpp"
#include "src/core/gemm/plan/ordered_plan.hpp"
#include "src/core/gemm/types.hpp"

namespace repro {
namespace {

constexpr core::ViewChecks kPartialChecks{"gemm_partial", core::Types::of_products};

int narrower_bytes(DType a, DType b) { return std::min(size_of(a), size_of(b)); }

// "1, 2, 4 or 8"
std::string divisors_of(std::int64_t split_k) {
  if (split_k > 64) return core::concatenate("any power of two up to ", split_k);
  std::string text = "1";
  for (int ranks = 2; ranks <= split_k; ranks *= 2)
    text += core::concatenate(ranks < split_k ? ", " : " or ", ranks);
  return text;
}

KRange checked_range(const core::ViewChecks& checks, const Shard& shard, DType a, DType b,
                     std::int64_t split_k) {
  core::check_options(checks, {.split_k = split_k});
  checks.check_layout({"a row of a", ConstVectorView{nullptr, a, shard.k}});
  checks.check_layout({"a column of b", ConstVectorView{nullptr, b, shard.k}});
  if (shard.rank < 0 || shard.rank >= shard.ranks) {
    checks.refuse("there is no rank ", shard.rank, " among ", shard.ranks);
  }
  if (split_k % shard.ranks != 0) {
    checks.refuse(
        shard.ranks, " ranks do not divide split_k = ", split_k, ", which fits ", divisors_of(split_k),
        std::has_single_bit(static_cast<unsigned>(shard.ranks))
            ? core::concatenate("; a split_k of ", shard.ranks, " or more would fit, with other bits")
            : "; no split_k fits a count that is not a power of two");
  }
  const std::int64_t length = arith::leaf_length(shard.k, split_k, narrower_bytes(a, b));
  const std::int64_t leaves = length == 0 ? 0 : arith::ceil_div(shard.k, length);
  const auto first_k = [&](int rank) {
    return std::min(std::min(split_k / shard.ranks * rank, leaves) * length, shard.k);
  };
  return {first_k(shard.rank), first_k(shard.rank + 1)};
}

void check_range_held(const ConstMatrixView& a, DType b, const Shard& shard, std::int64_t split_k) {
  const KRange range = checked_range(kPartialChecks, shard, a.dtype, b, split_k);
  if (a.cols == range.size()) return;
  kPartialChecks.refuse("a has ", a.cols, " columns, but with K = ", shard.k, " and split_k = ", split_k,
                        ", rank ", shard.rank, " of ", shard.ranks, " must hold the ", range.size(), " from ",
                        range.begin, " to ", range.end, "; even shards fit when K is a multiple of ",
                        arith::leaf_unit(narrower_bytes(a.dtype, b)), " times split_k");
}

}  // namespace

bool core::has_block_scales(const GemmOptions& options) {
  const auto by_blocks = [](const std::optional<Scale>& scale) {
    return scale && arith::traits(scale->kind).has_blocks;
  };
  return by_blocks(options.scale_a) || by_blocks(options.scale_b);
}

bool core::has_zero_alpha(const GemmOptions& options, DType partial) {
  return partial == DType::f64 ? options.alpha == 0 : static_cast<float>(options.alpha) == 0;
}

core::GemmCall core::partial_call(const Backend& backend, const ConstMatrixView& a, const ConstMatrixView& b,
                                  const ConstMatrixView& partial, const Shard& shard,
                                  const GemmOptions& options) {
  check_options(kPartialChecks, options);
  if (options.mode == Mode::exact) {
    fail(Status::unsupported, "gemm_partial: a partial cannot hold an exact sum; the nearest are ordered ",
         "mode, or exact mode on whole rows and columns");
  }
  check_range_held(a, b.dtype, shard, options.split_k);
  kPartialChecks.check_output_layout({"the partial", partial});
  if (partial.dtype != partial_dtype(a.dtype)) {
    kPartialChecks.refuse("the partial is ", name(partial.dtype), " but must be ",
                          name(partial_dtype(a.dtype)), " for ", name(a.dtype), " inputs");
  }

  const Arithmetic tensor_cores = backend.tensor_core_arithmetic(a.dtype);
  GemmOptions own{
      .arithmetic = options.arithmetic.value_or(default_arithmetic(a.dtype, b.dtype, tensor_cores)),
      .scale_a = options.scale_a,
      .scale_b = options.scale_b};
  // The scales must suit the inputs even where they wait for the combine step, which does not see those.
  family_of(a.dtype, b.dtype, a.dtype == DType::f64 ? DType::f64 : DType::f32, *own.arithmetic, own);
  if (!has_block_scales(options)) own.scale_a = own.scale_b = std::nullopt;
  GemmCall call({a, b, partial}, own, tensor_cores);
  call.take_leaves_of_whole(shard.k, options.split_k);
  if (has_zero_alpha(options, partial.dtype)) call.drop_products();
  if (backend.gpu() != nullptr) check_gpu_offers(*backend.gpu(), call.problem());
  return call;
}

KRange k_range(const Shard& shard, DType a, DType b, std::int64_t split_k) {
  return checked_range({"k_range", core::Types::of_products}, shard, a, b, split_k);
}

DType partial_dtype(DType input) {
  return input == DType::f64 ? DType::f64 : input == DType::i8 ? DType::i32 : DType::f32;
}

void gemm_partial(const Context& context, const ConstMatrixView& a, const ConstMatrixView& b,
                  const MatrixView& partial, const Shard& shard, const GemmOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  core::Backend& backend = core::Backend::of(context);
  const core::GemmCall call = core::partial_call(backend, a, b, partial, shard, options);
  if (!call.is_empty()) backend.run(call);
}

ScratchSize gemm_partial_scratch_size(const Context& context, const ConstMatrixView& a,
                                      const ConstMatrixView& b, const ConstMatrixView& partial,
                                      const Shard& shard, const GemmOptions& options) {
  const cpu::DefaultFloatEnvironment environment;
  const core::Backend& backend = core::Backend::of(context);
  const core::GemmCall call = core::partial_call(backend, a, b, partial, shard, options);
  if (backend.gpu() == nullptr || call.problem().k == 0) return {};
  return core::scratch_size(call.problem(), *backend.gpu());
}

}  // namespace repro
