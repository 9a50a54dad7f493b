#include "src/capi/communicator.hpp"

#include <tuple>
#include <vector>

#include "src/capi/gemm.hpp"

using namespace repro::capi;

namespace {

repro::Communicator& ranks_of(repro_communicator* communicator) {
  return required(communicator, "communicator").ranks;
}

// What `convert` returns. If it refuses, the other ranks may be waiting in their check of agreement. So this
// rank takes its complaint there, and they fail too.
template <class Convert>
auto arguments_for(repro_communicator* communicator, const Convert& convert) {
  repro::Communicator& ranks = ranks_of(communicator);
  try {
    return convert();
  } catch (const repro::Error& error) {
    if (communicator->checks_agreement) ranks.check_agreement(error.what());
    throw;
  }
}

auto read_reduction(repro_communicator* communicator, const repro_vector* x, int64_t mode) {
  return arguments_for(communicator,
                       [&] { return std::pair(view_at(x, "x"), repro::ReduceOptions{mode_from(mode)}); });
}

}  // namespace

void repro_communicator_destroy(repro_communicator* communicator) { delete communicator; }

repro_status repro_communicator_rank(const repro_communicator* communicator, int64_t* rank, int64_t* ranks) {
  return guarded([&] {
    const repro::Communicator& given = required(communicator, "communicator").ranks;
    if (rank != nullptr) *rank = given.rank();
    if (ranks != nullptr) *ranks = given.ranks();
  });
}

repro_status repro_communicator_all_reduce(repro_communicator* communicator, const repro_vector* x,
                                           int64_t mode) {
  return guarded([&] {
    const auto [view, options] = read_reduction(communicator, x, mode);
    communicator->ranks.all_reduce(view, options);
  });
}

repro_status repro_communicator_reduce_scatter(repro_communicator* communicator, const repro_vector* x,
                                               int64_t mode, repro_vector* slice) {
  return guarded([&] {
    const auto [view, options] = read_reduction(communicator, x, mode);
    const repro::VectorView own = communicator->ranks.reduce_scatter(view, options);
    if (slice != nullptr) *slice = {own.data, x->dtype, own.size, 1};
  });
}

repro_status repro_communicator_gemm(repro_communicator* communicator, const repro_gemm_args* args,
                                     int64_t whole_k) {
  return guarded([&] {
    const auto [a, b, c, options] = arguments_for(communicator, [&] { return read_dense_product(args); });
    communicator->ranks.gemm(a, b, c, whole_k, options);
  });
}

repro_status repro_communicator_all_reduce_accumulators(repro_communicator* communicator,
                                                        repro_accumulator* const* accumulators,
                                                        uint64_t count) {
  return guarded([&] {
    std::vector<repro::Accumulator> sums = arguments_for(communicator, [&] {
      if (count > 0) required(accumulators, "accumulators");
      std::vector<repro::Accumulator> copies(count);
      for (uint64_t i = 0; i < count; ++i) copies[i] = required(accumulators[i], "an accumulator").sum;
      return copies;
    });
    communicator->ranks.all_reduce(sums);
    for (uint64_t i = 0; i < count; ++i) accumulators[i]->sum = sums[i];
  });
}

repro_status repro_communicator_sum(repro_communicator* communicator, const repro_vector* x,
                                    repro_accumulator* total) {
  return guarded([&] {
    const auto [result, terms] =
        arguments_for(communicator, [&] { return std::pair(&required(total, "total"), view_at(x, "x")); });
    result->sum = communicator->ranks.sum(terms);
  });
}

repro_status repro_communicator_dot(repro_communicator* communicator, const repro_vector* x,
                                    const repro_vector* y, repro_accumulator* total) {
  return guarded([&] {
    const auto [result, left, right] = arguments_for(communicator, [&] {
      return std::tuple(&required(total, "total"), view_at(x, "x"), view_at(y, "y"));
    });
    result->sum = communicator->ranks.dot(left, right);
  });
}

repro_status repro_communicator_check_agreement(repro_communicator* communicator, const char* text) {
  return guarded([&] {
    // The other ranks wait for this one's text, whatever the options are.
    ranks_of(communicator).check_agreement(text == nullptr ? "text is null" : text);
    required(text, "text");
  });
}

repro_status repro_communicator_wait(repro_communicator* communicator) {
  return guarded([&] { ranks_of(communicator).wait(); });
}
