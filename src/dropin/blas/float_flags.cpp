#include "src/dropin/blas/float_flags.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <limits>

#include "src/dropin/operands.hpp"

namespace repro::dropin::blas {
namespace {

// A matrix's magnitudes as integers, which are ordered as the floats are. Reading those raises no flag, and
// ignores a caller's denormals-are-zero setting.
template <class T>
class Magnitudes {
 public:
  using Bits = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
  static constexpr Bits kGreatest = std::numeric_limits<Bits>::max();
  static constexpr Bits kInfinity = std::bit_cast<Bits>(std::numeric_limits<T>::infinity());
  static constexpr Bits kLeastNormal = std::bit_cast<Bits>(std::numeric_limits<T>::min());

  explicit Magnitudes(const ConstMatrixView& view)
      : view_(view.cols == 1 || (view.rows > 1 && view.row_stride == 1) ? view.transposed() : view) {}

  // With a subtraction and a sign for each comparison, every instruction set can vectorise the inner loop.
  [[nodiscard]] bool any_within(Bits low, Bits high) const {
    Bits all_outside = -1;
    for (std::int64_t row = 0; row < view_.rows && all_outside < 0; ++row) {
      for_each_in(row, [&](Bits bits) { all_outside &= (bits - low) | (high - bits); });
    }
    return all_outside >= 0;
  }

  [[nodiscard]] bool all_normal() const {
    Bits any_outside = 0;
    for (std::int64_t row = 0; row < view_.rows && any_outside >= 0; ++row) {
      for_each_in(row, [&](Bits bits) { any_outside |= (bits - kLeastNormal) | (kInfinity - 1 - bits); });
    }
    return any_outside >= 0;
  }

  [[nodiscard]] bool any_below_normal() const { return any_within(0, kLeastNormal - 1); }

  // A product underflows only if one factor is below the root of the least normal number.
  [[nodiscard]] bool any_tiny_factor() const {
    return any_within(1, kLeastNormal / 2 + std::bit_cast<Bits>(T{1}) / 2);
  }

  [[nodiscard]] Special worst() const {
    if (!any_within(kInfinity, kGreatest)) return Special::none;
    return any_within(kInfinity + 1, kGreatest) ? Special::nan : Special::infinity;
  }

  // Infinity, if there is none.
  [[nodiscard]] double least_nonzero() const {
    Bits least = kInfinity;
    for (std::int64_t row = 0; row < view_.rows; ++row) {
      for_each_in(row, [&](Bits bits) { least = bits == 0 ? least : std::min(least, bits); });
    }
    return widened(std::bit_cast<T>(least));
  }

 private:
  template <class Visit>
  void for_each_in(std::int64_t row, const Visit& visit) const {
    const auto visit_every = [&](std::int64_t stride) {
      for (std::int64_t col = 0; col < view_.cols; ++col) {
        Bits bits = 0;  // copied, since the library has not yet checked the alignment
        const std::int64_t offset = (row * view_.row_stride + col * stride) * std::int64_t{sizeof bits};
        std::memcpy(&bits, static_cast<const char*>(view_.data) + offset, sizeof bits);
        visit(bits & kGreatest);
      }
    };
    view_.col_stride == 1 ? visit_every(1) : visit_every(view_.col_stride);
  }

  ConstMatrixView view_;
};

template <class Ask>
auto ask(const ConstMatrixView& view, const Ask& question) {
  return view.dtype == DType::f32 ? question(Magnitudes<float>(view)) : question(Magnitudes<double>(view));
}

Special worst_in(const ConstMatrixView& view) {
  return ask(view, [](const auto& values) { return values.worst(); });
}

Special worst_in(double value) { return worst_in(row_major(&value, 1, 1)); }

ConstMatrixView row_of(const ConstMatrixView& view, std::int64_t row) {
  return block(view, row, 0, 1, view.cols);
}

// The output is already written, so nothing here may fail for want of memory.
constexpr std::int64_t kColumnsAtOnce = 4096;

// `given` is the worst among the inputs that every output shares.
int flags_of_specials(const ConstMatrixView& a, const ConstMatrixView& b, const ConstMatrixView& c,
                      Special given) {
  std::array<Special, kColumnsAtOnce> in_columns{};
  for (std::int64_t col = 0; col < c.cols; ++col) in_columns[col] = worst_in(row_of(b.transposed(), col));
  int flags = 0;
  for (std::int64_t row = 0; row < c.rows && flags != (FE_OVERFLOW | FE_INVALID); ++row) {
    if (worst_in(row_of(c, row)) == Special::none) continue;
    const Special in_row = std::max(given, worst_in(row_of(a, row)));
    for (std::int64_t col = 0; col < c.cols && in_row != Special::nan; ++col) {
      const Special before = std::max(in_row, in_columns[col]);
      const Special after = worst_in(block(c, row, col, 1, 1));
      if (after <= before) continue;
      if (before == Special::none) flags |= FE_OVERFLOW;
      if (after == Special::nan) flags |= FE_INVALID;
    }
  }
  return flags;
}

// For each k it tries the least term. A long double holds that without underflow.
bool has_underflowing_term(const ConstMatrixView& a, const ConstMatrixView& b, double alpha, DType output) {
  const auto has_tiny = [](const auto& values) { return values.any_tiny_factor(); };
  if (!ask(a, has_tiny) && !ask(b, has_tiny)) return false;
  const auto least = [](const auto& values) { return values.least_nonzero(); };
  const bool is_f32 = output == DType::f32;
  const long double least_normal =
      is_f32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
  const long double unit = least_normal * (is_f32 ? 0x1p-23L : 0x1p-52L);
  for (std::int64_t k = 0; k < a.cols; ++k) {
    const long double term = std::abs(static_cast<long double>(alpha)) *
                             ask(row_of(a.transposed(), k), least) * ask(row_of(b, k), least);
    if (std::isless(term, least_normal) && std::fmod(term, unit) != 0) return true;
  }
  return false;
}

}  // namespace

ProductFlags::ProductFlags(const ConstMatrixView& c, double alpha, double beta)
    : c_(c), alpha_(alpha), given_(std::max(worst_in(alpha), worst_in(beta))) {
  if (!is_zero(beta) && c.data != nullptr) given_ = std::max(given_, worst_in(c));
}

void ProductFlags::raise(const ConstMatrixView& a, const ConstMatrixView& b) const {
  if (ask(c_, [](const auto& values) { return values.all_normal(); })) return;
  const std::int64_t k = is_zero(alpha_) ? 0 : a.cols;  // the terms that were read
  const ConstMatrixView left = block(a, 0, 0, a.rows, k);
  const ConstMatrixView right = block(b, 0, 0, k, b.cols);
  int flags = 0;
  for (std::int64_t col = 0; col < c_.cols; col += kColumnsAtOnce) {
    const std::int64_t cols = std::min(kColumnsAtOnce, c_.cols - col);
    const ConstMatrixView part = block(c_, 0, col, c_.rows, cols);
    if (worst_in(part) == Special::none) continue;
    flags |= flags_of_specials(left, block(right, 0, col, k, cols), part, given_);
  }
  if (ask(c_, [](const auto& values) { return values.any_below_normal(); }) &&
      has_underflowing_term(left, right, alpha_, c_.dtype)) {
    flags |= FE_UNDERFLOW;
  }
  std::feraiseexcept(flags);
}

void raise_for_norm(const ConstMatrixView& x, const ScalarView& norm) {
  if (worst_in(row_major(norm.data, norm.dtype, 1, 1)) != Special::none && worst_in(x) == Special::none)
    std::feraiseexcept(FE_OVERFLOW);
}

}  // namespace repro::dropin::blas
