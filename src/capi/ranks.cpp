#include "src/capi/ranks.hpp"

#include <algorithm>
#include <climits>
#include <vector>

using namespace repro::capi;

namespace {

static_assert(REPRO_TRANSPORT_ERROR == static_cast<int>(repro::Status::transport_error));

repro::Shard shard_of(const repro_shard* shard) {
  const repro_shard& given = required(shard, "shard");
  return {given.k, in_range(given.rank, 0, INT_MAX, "rank"), in_range(given.ranks, 1, INT_MAX, "ranks")};
}

// Calls use(a, b, c, options).
template <class Use>
auto with_dense_product(const repro_gemm_args* callers, const Use& use) {
  const repro_gemm_args args = read_gemm_args(callers);
  constexpr const char* kWhy = " is set, but a product across ranks is dense";
  require_unset(args.form, "form", kWhy);
  require_unset(args.a_batch, "a_batch", kWhy);
  require_unset(args.b_batch, "b_batch", kWhy);
  require_unset(args.c_batch, "c_batch", kWhy);
  require_unset(args.group_ends, "group_ends", kWhy);
  return use(view_of(args.a, "a"), view_of(args.b, "b"), view_of(args.c, "c"), options_of(args));
}

repro::Communicator& ranks_of(repro_communicator* communicator) {
  return required(communicator, "communicator").ranks;
}

repro::VectorView vector_at(const repro_vector* vector, const char* name) {
  return view_of(required(vector, name), name);
}

}  // namespace

repro::CommunicatorOptions repro::capi::communicator_options_of(const repro_communicator_options* callers) {
  if (callers == nullptr) return {};
  const repro_communicator_options options = read(callers);
  return {in_range(options.check_agreement, 0, 1, "check_agreement") == 1, options.buffer_bytes};
}

repro_status repro_k_range(const repro_shard* shard, int64_t a_dtype, int64_t b_dtype, int64_t split_k,
                           int64_t* begin, int64_t* end) {
  return guarded([&] {
    const repro::KRange range = repro::k_range(shard_of(shard), dtype_from(a_dtype, "a"),
                                               dtype_from(b_dtype, "b"), split_k == 0 ? 1 : split_k);
    int64_t& last = required(end, "end");
    required(begin, "begin") = range.begin;
    last = range.end;
  });
}

repro_status repro_gemm_partial(const repro_context* context, const repro_gemm_args* args,
                                const repro_shard* shard) {
  return guarded([&] {
    with_dense_product(args, [&](const auto& a, const auto& b, const auto& partial, const auto& options) {
      repro::gemm_partial(context_of(context), a, b, partial, shard_of(shard), options);
    });
  });
}

repro_status repro_gemm_partial_scratch_size(const repro_context* context, const repro_gemm_args* args,
                                             const repro_shard* shard, uint64_t* minimum_bytes,
                                             uint64_t* preferred_bytes) {
  return guarded([&] {
    const repro::ScratchSize size = with_dense_product(args, [&](const auto& a, const auto& b,
                                                                 const auto& partial, const auto& options) {
      return repro::gemm_partial_scratch_size(context_of(context), a, b, partial, shard_of(shard), options);
    });
    if (minimum_bytes != nullptr) *minimum_bytes = size.minimum_bytes;
    if (preferred_bytes != nullptr) *preferred_bytes = size.preferred_bytes;
  });
}

repro_status repro_combine_partials(const repro_context* context, const repro_combine_partials_args* args) {
  return guarded([&] {
    const auto given = read(args, offsetof(repro_combine_partials_args, mode));
    repro_gemm_args product{};
    product.alpha = given.alpha;
    product.beta = given.beta;
    product.mode = given.mode;
    product.bias = given.bias;
    product.scale_a = given.scale_a;
    product.scale_b = given.scale_b;
    const repro::ConstMatrixBatch partials{given.batch.count, view_of(given.partials, "partials"),
                                           given.batch.stride,
                                           static_cast<const void* const*>(given.batch.pointers)};
    repro::combine_partials(context_of(context), partials, view_of(given.c, "c"), options_of(product));
  });
}

void repro_communicator_destroy(repro_communicator* communicator) { delete communicator; }

repro_status repro_communicator_all_reduce(repro_communicator* communicator, const repro_vector* x,
                                           int64_t mode) {
  return guarded([&] { ranks_of(communicator).all_reduce(vector_at(x, "x"), {mode_from(mode)}); });
}

repro_status repro_communicator_reduce_scatter(repro_communicator* communicator, const repro_vector* x,
                                               int64_t mode, repro_vector* slice) {
  return guarded([&] {
    const repro::VectorView own = ranks_of(communicator).reduce_scatter(vector_at(x, "x"), {mode_from(mode)});
    if (slice != nullptr) *slice = {own.data, x->dtype, own.size, 1};
  });
}

repro_status repro_communicator_gemm(repro_communicator* communicator, const repro_gemm_args* args,
                                     int64_t whole_k) {
  return guarded([&] {
    with_dense_product(args, [&](const auto& a, const auto& b, const auto& c, const auto& options) {
      ranks_of(communicator).gemm(a, b, c, whole_k, options);
    });
  });
}

repro_status repro_communicator_all_reduce_accumulators(repro_communicator* communicator,
                                                        repro_accumulator* const* accumulators,
                                                        uint64_t count) {
  return guarded([&] {
    if (count > 0) required(accumulators, "accumulators");
    std::vector<repro::Accumulator> sums(count);
    for (uint64_t i = 0; i < count; ++i) sums[i] = required(accumulators[i], "an accumulator").sum;
    ranks_of(communicator).all_reduce(sums);
    for (uint64_t i = 0; i < count; ++i) accumulators[i]->sum = sums[i];
  });
}

repro_status repro_communicator_sum(repro_communicator* communicator, const repro_vector* x,
                                    repro_accumulator* total) {
  return guarded([&] {
    repro::Accumulator& result = required(total, "total").sum;
    result = ranks_of(communicator).sum(vector_at(x, "x"));
  });
}

repro_status repro_communicator_dot(repro_communicator* communicator, const repro_vector* x,
                                    const repro_vector* y, repro_accumulator* total) {
  return guarded([&] {
    repro::Accumulator& result = required(total, "total").sum;
    result = ranks_of(communicator).dot(vector_at(x, "x"), vector_at(y, "y"));
  });
}

repro_status repro_communicator_check_agreement(repro_communicator* communicator, const char* text) {
  return guarded([&] { ranks_of(communicator).check_agreement(&required(text, "text")); });
}

repro_status repro_communicator_wait(repro_communicator* communicator) {
  return guarded([&] { ranks_of(communicator).wait(); });
}
