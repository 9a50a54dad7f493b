#pragma once

#include <mpfr.h>

#include <cmath>

namespace repro::reference {

// A number of 192 bits.
class Big {
 public:
  Big(double value = 0) {
    mpfr_init2(value_, 192);
    mpfr_set_d(value_, value, MPFR_RNDN);
  }
  Big(const Big& other) : Big() { *this = other; }
  Big& operator=(const Big& other) {  // NOLINT(bugprone-unhandled-self-assignment): MPFR allows it.
    mpfr_set(value_, other.value_, MPFR_RNDN);
    return *this;
  }
  ~Big() { mpfr_clear(value_); }

  friend Big operator+(const Big& left, const Big& right) { return left.then(mpfr_add, right.value_); }
  friend Big operator-(const Big& left, const Big& right) { return left.then(mpfr_sub, right.value_); }
  friend Big operator*(const Big& left, const Big& right) { return left.then(mpfr_mul, right.value_); }
  friend Big operator/(const Big& left, const Big& right) { return left.then(mpfr_div, right.value_); }

  template <class Function, class... Others>
  [[nodiscard]] Big then(Function function, Others... others) const {
    Big result;
    function(result.value_, value_, others..., MPFR_RNDN);
    return result;
  }

  [[nodiscard]] long double rounded() const { return mpfr_get_ld(value_, MPFR_RNDN); }
  [[nodiscard]] long double magnitude() const { return std::abs(rounded()); }

 private:
  mpfr_t value_;
};

}  // namespace repro::reference
