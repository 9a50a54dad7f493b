#include "repro/partials.hpp"

#include <climits>

#include "src/capi/gemm.hpp"

using namespace repro::capi;

namespace {

repro::Shard shard_of(const repro_shard* shard) {
  const repro_shard& given = required(shard, "shard");
  return {given.k, in_range(given.rank, 0, INT_MAX, "rank"), in_range(given.ranks, 1, INT_MAX, "ranks")};
}

}  // namespace

repro_status repro_k_range(const repro_shard* shard, int64_t a_dtype, int64_t b_dtype, int64_t split_k,
                           int64_t* begin, int64_t* end) {
  return guarded([&] {
    const repro::KRange range = repro::k_range(shard_of(shard), dtype_from(a_dtype, "a"),
                                               dtype_from(b_dtype, "b"), split_k_from(split_k));
    int64_t& last = required(end, "end");
    required(begin, "begin") = range.begin;
    last = range.end;
  });
}

repro_status repro_gemm_partial(const repro_context* context, const repro_gemm_args* args,
                                const repro_shard* shard) {
  return guarded([&] {
    const auto [a, b, partial, options] = read_dense_product(args);
    repro::gemm_partial(context_of(context), a, b, partial, shard_of(shard), options);
  });
}

repro_status repro_gemm_partial_scratch_size(const repro_context* context, const repro_gemm_args* args,
                                             const repro_shard* shard, uint64_t* minimum_bytes,
                                             uint64_t* preferred_bytes) {
  return guarded([&] {
    const auto [a, b, partial, options] = read_dense_product(args);
    store(repro::gemm_partial_scratch_size(context_of(context), a, b, partial, shard_of(shard), options),
          minimum_bytes, preferred_bytes);
  });
}

repro_status repro_combine_partials(const repro_context* context, const repro_combine_partials_args* args) {
  return guarded([&] {
    const auto given = read(args, offsetof(repro_combine_partials_args, mode));
    repro::combine_partials(context_of(context), batch_of(view_of(given.partials, "partials"), given.batch),
                            view_of(given.c, "c"), options_of(given));
  });
}
