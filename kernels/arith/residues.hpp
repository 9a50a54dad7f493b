// An exact dot product of long integers, from their residues modulo small numbers, and how far it lies from
// that of the rows that the integers were cut from. docs/exact-gemm.md has the proof.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "kernels/arith/enclosure.hpp"

namespace repro::arith {

// Pairwise coprime, and a residue of each fits an i8.
inline constexpr std::array kModuli{256, 255, 253, 251, 247, 241, 239, 233, 229, 227,
                                    223, 217, 211, 199, 197, 193, 191, 181, 179, 173};
inline constexpr int kMaxModuli = kModuli.size();
// Of products of residues that one sum may take. Then its quotient by the moduli's product is off by under
// 0.005.
inline constexpr int kMaxResidueSums = 1 << 15;

// The 32-bit words of an element's integer, and those of a dot product.
REPRO_HOST_DEVICE constexpr int integer_words(int moduli) { return moduli <= 8 ? 1 : moduli <= 16 ? 2 : 3; }
REPRO_HOST_DEVICE constexpr int product_words(int words) { return words == 3 ? 5 : 2 * words; }

// With P the product of the moduli in use.
struct Modulus {
  std::uint32_t value;
  std::uint32_t reciprocal;       // 2^32 / value, rounded up
  std::uint32_t byte_weights[3];  // byte j is 256^j modulo the value
  std::uint32_t offset;           // takes away the top bit that makes an integer positive, and adds 128
  std::uint32_t weight[5];        // the number below P that is 1 modulo this value and 0 modulo the others
  std::uint32_t weight_fraction;  // 2^32 times that over P, rounded down
};

struct ResidueBasis {
  explicit ResidueBasis(int count_of_moduli);

  int count;
  double norm_limit;  // of a row of integers: its square is below 0.49 P
  std::uint32_t product[5] = {};
  Modulus moduli[kMaxModuli] = {};
};

// A row is `unit` times the sum of its integers and of what they dropped. Norms are upper bounds, in units.
struct RowScale {
  double unit;
  double norm;
  double dropped_norm;
};

REPRO_HOST_DEVICE double root_up(double square) { return fma_up(sqrt(square), 1 + DBL_EPSILON, 0); }

// The greatest power of two that keeps the row's norm within the limit. If the norm is not finite, neither is
// its product with this.
REPRO_HOST_DEVICE double scale_for(double norm, double norm_limit) {
  double scale = norm == 0 ? 1 : norm_limit / norm;
  std::uint64_t bits = 0;
  memcpy(&bits, &scale, sizeof bits);
  bits &= std::uint64_t{0x7FF} << 52;
  memcpy(&scale, &bits, sizeof bits);
  return scale;
}

// An element's integer, plus 2^(32 kWords - 1).
template <int kWords>
class RowInteger {
 public:
  RowInteger() = default;

  // Adds the square of what is dropped to `dropped_square`, rounding up.
  REPRO_HOST_DEVICE RowInteger(double value, double scale, double& dropped_square) {
    const double scaled = value * scale;
    const double whole = trunc(scaled);
    const double dropped = whole == 0 && value != 0 ? fmax(fabs(scaled), DBL_MIN) : scaled - whole;
    dropped_square = fma_up(dropped, dropped, dropped_square);
    if constexpr (kWords == 1) {
      words_[0] = static_cast<std::int32_t>(whole);
    } else {
      const double upper = kWords == 2 ? whole : floor(whole * 0x1p-32);
      words_[0] = kWords == 2 ? 0 : static_cast<std::uint32_t>(fma(upper, -0x1p32, whole));
      const auto bits = static_cast<std::uint64_t>(static_cast<std::int64_t>(upper));
      words_[kWords - 2] = static_cast<std::uint32_t>(bits);
      words_[kWords - 1] = static_cast<std::uint32_t>(bits >> 32);
    }
    words_[kWords - 1] ^= 1U << 31;
  }

  // A residue from -128 to 127, plus 128.
  [[nodiscard]] REPRO_HOST_DEVICE std::uint32_t shifted_residue(const Modulus& modulus) const {
    // It stays below 2^20, where the reciprocal gives the exact quotient.
    std::uint32_t sum = modulus.offset;
    for (int i = 0; i < kWords; ++i) sum = add_byte_products(words_[i], modulus.byte_weights[i], sum);
    return sum - static_cast<std::uint32_t>(std::uint64_t{sum} * modulus.reciprocal >> 32) * modulus.value;
  }

 private:
  REPRO_HOST_DEVICE static std::uint32_t add_byte_products(std::uint32_t x, std::uint32_t y,
                                                           std::uint32_t sum) {
#ifdef __CUDA_ARCH__
    return __dp4a(x, y, sum);
#else
    for (int shift = 0; shift < 32; shift += 8) sum += (x >> shift & 255) * (y >> shift & 255);
    return sum;
#endif
  }

  std::uint32_t words_[kWords] = {};
};

// Two rows' dot product, from the sums of their residues' products.
template <int kWords>
class ResidueSum {
 public:
  // Of all of k, or of a range.
  REPRO_HOST_DEVICE void add(std::int32_t sum, const Modulus& modulus) {
    // The quotient is off by less than two, so this is positive and below 2.5 times the modulus.
    const auto quotient =
        static_cast<std::uint32_t>(std::int64_t{sum} * static_cast<std::int32_t>(modulus.reciprocal) >> 32);
    const std::uint32_t residue = static_cast<std::uint32_t>(sum) - (quotient - 1) * modulus.value;
    for (int i = 0; i < kColumns; ++i) columns_[i] += std::uint64_t{residue} * modulus.weight[i];
    multiples_ += std::uint64_t{residue} * modulus.weight_fraction;
  }

  [[nodiscard]] REPRO_HOST_DEVICE Enclosure enclose(const ResidueBasis& basis, const RowScale& a,
                                                    const RowScale& b) const {
    const double unit = a.unit * b.unit;
    if (!(unit >= DBL_MIN)) return {NAN, 0, 0};
    const double reach = fma_up(a.dropped_norm, b.norm, fma_up(a.norm, b.dropped_norm, 0));
    return (integer(basis) + Enclosure{0, -reach, reach}).times(unit);
  }

 private:
  static constexpr int kColumns = product_words(kWords);

  // The one number within 0.49 P of zero that has these residues.
  [[nodiscard]] REPRO_HOST_DEVICE Enclosure integer(const ResidueBasis& basis) const {
    const auto multiples = static_cast<std::uint32_t>((multiples_ + (1U << 31)) >> 32);
    std::uint32_t words[kColumns];
    std::int64_t carry = 0;
    for (int i = 0; i < kColumns; ++i) {
      carry += static_cast<std::int64_t>(columns_[i] - std::uint64_t{multiples} * basis.product[i]);
      words[i] = static_cast<std::uint32_t>(carry);
      carry >>= 32;
    }
    double place = 1;
    for (int i = 1; i < kColumns; ++i) place *= 0x1p32;
    Enclosure whole{static_cast<std::int32_t>(words[kColumns - 1]) * place, 0, 0};
    for (int i = kColumns - 2; i >= 0; --i) {
      place *= 0x1p-32;
      whole.add(words[i] * place);
    }
    return whole;
  }

  std::uint64_t columns_[kColumns] = {};
  std::uint64_t multiples_ = 0;  // of P, times 2^32
};

inline ResidueBasis::ResidueBasis(int count_of_moduli) : count(count_of_moduli) {
  const auto multiply = [](std::uint32_t(&words)[5], std::uint64_t factor) {
    std::uint64_t carry = 0;
    for (std::uint32_t& word : words) {
      carry += word * factor;
      word = static_cast<std::uint32_t>(carry);
      carry >>= 32;
    }
  };
  const int words = integer_words(count);
  double rounded_product = 1;
  product[0] = 1;
  for (int index = 0; index < count; ++index) {
    const std::uint32_t value = kModuli.at(index);
    multiply(product, value);
    rounded_product *= value;

    Modulus& modulus = moduli[index];
    modulus = {value, static_cast<std::uint32_t>(ceil_div<std::uint64_t>(std::uint64_t{1} << 32, value)),
               {},    0,
               {1},   0};
    for (std::uint32_t byte = 0, power = 1; byte < 4U * words; ++byte, power = power * 256 % value) {
      modulus.byte_weights[byte / 4] |= power << byte % 4 * 8;
      modulus.offset = 128 + value - power * 128 % value;
    }
    std::uint32_t others = 1;
    for (int other = 0; other < count; ++other) {
      if (other == index) continue;
      multiply(modulus.weight, kModuli.at(other));
      others = others * kModuli.at(other) % value;
    }
    std::uint64_t inverse = 1;
    while (inverse * others % value != 1) ++inverse;
    multiply(modulus.weight, inverse);
    modulus.weight_fraction = static_cast<std::uint32_t>((inverse << 32) / value);
  }
  norm_limit = fmin(0.699 * sqrt(rounded_product), ldexp(0.999, 32 * words - 1));
}

}  // namespace repro::arith
