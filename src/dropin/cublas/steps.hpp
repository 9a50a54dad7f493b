// What cuBLAS asks for beyond the library's calls, one element of c at a time. The arithmetic is the
// library's own, so a call has the same bits in either pointer mode.
#pragma once

#include "kernels/gemm/exact_output.hpp"
#include "src/dropin/operands.hpp"

namespace repro::dropin::cublas {

struct Scalars {
  const void* alpha;
  const void* beta;
  DType dtype;
  bool on_device;

  [[nodiscard]] REPRO_HOST_DEVICE double load(const void* scalar) const {
    if (dtype == DType::i32) return *static_cast<const std::int32_t*>(scalar);
    return dtype == DType::f64 ? *static_cast<const double*>(scalar) : arith::load_element(scalar, dtype, 0);
  }
};

// Element number `index`, counted through the rows of each product in turn.
struct Place {
  REPRO_HOST_DEVICE Place(const Output& out, std::int64_t index)
      : product(index / out.cols / out.rows), row(index / out.cols % out.rows), col(index % out.cols) {}

  std::int64_t product;
  std::int64_t row;
  std::int64_t col;
};

// Brings the old c from elsewhere.
struct CopyStep {
  repro::Operand source;
  Output out;
  std::int64_t products;

  REPRO_HOST_DEVICE void operator()(std::int64_t index) const {
    const Place at(out, index);
    const void* from = source.at(at.product / source.repeat).data;
    const std::int64_t offset = at.row * source.row_stride + at.col * source.k_stride;
    const int bytes = size_of(source.dtype);
    const std::uint64_t bits = bytes == 2   ? static_cast<const std::uint16_t*>(from)[offset]
                               : bytes == 4 ? static_cast<const std::uint32_t*>(from)[offset]
                                            : static_cast<const std::uint64_t*>(from)[offset];
    arith::store_bits(out.at(at.product).c.data, source.dtype, out.c.index(at.row, at.col), bits);
  }
};

// The epilogue of an ordered product, from its dense sums.
struct FinishStep {
  const void* sums;
  Scalars scalars;
  Output out;
  std::int64_t products;
  std::int64_t k;

  // One product's output, with its epilogue. False if it is to be left alone.
  REPRO_HOST_DEVICE bool prepare(std::int64_t product, Output& one) const {
    const double given_alpha = scalars.load(scalars.alpha);
    const double alpha = given_alpha == 0 ? 0 : given_alpha;  // either zero gives +0
    const double beta = scalars.load(scalars.beta);
    const bool has_bias = out.bias.data != nullptr;
    one = out.at(product);
    one.epilogue = {static_cast<float>(alpha), static_cast<float>(beta), has_bias};
    one.f64_epilogue = {alpha, beta, has_bias};
    return has_bias || !changes_nothing(alpha, k, beta);
  }

  REPRO_HOST_DEVICE void operator()(std::int64_t index) const {
    const Place at(out, index);
    Output one;
    if (!prepare(at.product, one)) return;
    if (out.c.dtype == DType::f64) {
      one.finish(at.row, at.col, one.f64_epilogue.alpha == 0 ? 0 : static_cast<const double*>(sums)[index]);
    } else {
      one.finish(at.row, at.col, one.epilogue.alpha == 0 ? 0 : static_cast<const float*>(sums)[index]);
    }
  }
};

// The same for an exact product, whose sums were rounded to f64. That decides nearly every narrower result.
// The others are added up again.
struct ExactFinishStep : FinishStep {
  repro::Operand a;
  repro::Operand b;  // transposed

  // False if the element is still in doubt.
  REPRO_HOST_DEVICE bool try_rounded_sum(std::int64_t index) const {
    const Place at(out, index);
    Output one;
    if (!prepare(at.product, one)) return true;
    const ReduceOutput result = exact_output_at(one, at.row, at.col);
    const bool has_no_terms = one.f64_epilogue.alpha == 0;
    const double sum = has_no_terms ? 0 : static_cast<const double*>(sums)[index];
    const double error = has_no_terms ? 0 : fabs(sum) * 0x1p-52 + 0x1p-1074;
    std::uint64_t bits = arith::round_to_bits(sum, out.c.dtype);
    const bool is_the_sum = out.c.dtype == DType::f64 && !result.scales();
    if (!is_the_sum &&
        !result.decide(result.scale_part(0, arith::Enclosure{sum, -error, error}, true), bits)) {
      return false;
    }
    result.store(0, bits);
    return true;
  }

  // Adds one of `shares` threads' part of the element's products.
  template <class Update>
  REPRO_HOST_DEVICE void add_share(std::int64_t index, int share, int shares, ExactSum& sum) const {
    if (scalars.load(scalars.alpha) == 0) return;
    const Place at(out, index);
    const repro::Operand left = a.at(at.product / a.repeat);
    const repro::Operand right = b.at(at.product / b.repeat);
    for (std::int64_t i = share; i < k; i += shares) {
      sum.add<Update>(term_at(left, at.row, i) * term_at(right, at.col, i));
    }
  }

  REPRO_HOST_DEVICE void finish_from(std::int64_t index, const ExactSum& sum, ScaledSum& room) const {
    const Place at(out, index);
    Output one;
    prepare(at.product, one);
    exact_output_at(one, at.row, at.col).finish_exact(0, sum, room);
  }

 private:
  REPRO_HOST_DEVICE static detail::Term<53> term_at(const repro::Operand& operand, std::int64_t line,
                                                    std::int64_t i) {
    const std::int64_t offset = line * operand.row_stride + i * operand.k_stride;
    return detail::term_of(operand.dtype == DType::f64
                               ? static_cast<const double*>(operand.data)[offset]
                               : arith::load_element(operand.data, operand.dtype, offset));
  }
};

template <class Step>
REPRO_HOST_DEVICE std::int64_t elements_of(const Step& step) {
  return step.products * step.out.rows * step.out.cols;
}

}  // namespace repro::dropin::cublas
