// What a Communicator is inside. Floats are added by sending each rank one slice from every other, adding
// those with our kernel, and gathering the results. That sends what a ring does, and keeps each sum local.
#pragma once

#include "kernels/reduce/problem.hpp"
#include "repro/communicator.hpp"
#include "src/core/backend.hpp"
#include "src/core/partials/combine_call.hpp"
#include "src/core/ranks/transport.hpp"

namespace repro::core {

class Collectives {
 public:
  static Collectives& of(const Communicator& communicator);

  Collectives(const Context& context, std::unique_ptr<Transport> transport,
              const CommunicatorOptions& options);

  [[nodiscard]] Transport& transport() const { return *transport_; }

  void all_reduce(const VectorView& x, Mode mode);
  VectorView reduce_scatter(const VectorView& x, Mode mode);
  void gemm(const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c, std::int64_t whole_k,
            const GemmOptions& options);
  void all_reduce(std::span<Accumulator> sums);
  // y is used for products alone.
  Accumulator exact_sum(Terms terms, const ConstVectorView& x, const ConstVectorView& y);

 private:
  // All that can fail on one rank alone belongs in `prepare`, so that a check can tell the others.
  template <class Prepare, class Describe>
  void begin(const char* operation, const Prepare& prepare, const Describe& describe);
  CombineCall begin_reduction(const char* operation, const VectorView& x, Mode mode);

  // `call` finishes this rank's slice of `partial`, from those of all ranks. `inbox` has room for as many.
  void reduce_own_slice(CombineCall call, const void* partial, DType dtype, const Slices& slices,
                        std::byte* inbox);
  void merge(std::span<Accumulator> sums);

  // The communicator's, or under capture the graph's own, since graphs may be replayed side by side.
  [[nodiscard]] std::byte* buffer(std::int64_t bytes) const;
  // Room for each rank's slice.
  [[nodiscard]] std::byte* inbox_for(const Slices& slices, DType dtype) const;

  // The longest slices of which so many bytes hold one for each rank.
  [[nodiscard]] std::int64_t slice_capacity(std::size_t bytes, DType dtype) const;
  [[nodiscard]] std::int64_t message_length(DType dtype) const;
  [[nodiscard]] Slices even_slices(std::int64_t elements) const;

  Backend& backend_;
  std::unique_ptr<Transport> transport_;
  bool checks_agreement_;
  std::size_t buffer_bytes_;
  std::byte* buffer_;
};

}  // namespace repro::core
