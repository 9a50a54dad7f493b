#include "repro/communicator.hpp"

#include "src/core/ranks/agreement.hpp"
#include "src/core/ranks/collectives.hpp"

namespace repro {

using core::Collectives;

Communicator::Communicator(std::unique_ptr<Collectives> collectives) : collectives_(std::move(collectives)) {}
Communicator::Communicator(Communicator&&) noexcept = default;
Communicator& Communicator::operator=(Communicator&&) noexcept = default;
Communicator::~Communicator() = default;

Collectives& Collectives::of(const Communicator& communicator) {
  if (!communicator.collectives_) core::fail(Status::invalid_argument, "the communicator was moved from");
  return *communicator.collectives_;
}

int Communicator::rank() const { return Collectives::of(*this).transport().rank; }
int Communicator::ranks() const { return Collectives::of(*this).transport().ranks; }

void Communicator::all_reduce(const VectorView& x, const ReduceOptions& options) {
  Collectives::of(*this).all_reduce(x, options.mode);
}

VectorView Communicator::reduce_scatter(const VectorView& x, const ReduceOptions& options) {
  return Collectives::of(*this).reduce_scatter(x, options.mode);
}

void Communicator::gemm(const ConstMatrixView& a, const ConstMatrixView& b, const MatrixView& c,
                        std::int64_t whole_k, const GemmOptions& options) {
  Collectives::of(*this).gemm(a, b, c, whole_k, options);
}

void Communicator::all_reduce(std::span<Accumulator> sums) { Collectives::of(*this).all_reduce(sums); }

Accumulator Communicator::sum(const ConstVectorView& x) {
  return Collectives::of(*this).exact_sum(Terms::values, x, {});
}

Accumulator Communicator::dot(const ConstVectorView& x, const ConstVectorView& y) {
  return Collectives::of(*this).exact_sum(Terms::products, x, y);
}

void Communicator::check_agreement(std::string_view text) {
  core::agree(Collectives::of(*this).transport(), "check_agreement", [text] { return std::string(text); });
}

void Communicator::wait() { Collectives::of(*this).transport().wait(); }

}  // namespace repro
