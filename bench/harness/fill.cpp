#include "bench/harness/fill.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

namespace repro::bench {
namespace {

// Drawing gigabytes would take longer than timing them, so a long run of values repeats. Its length is prime,
// so that rows do not.
std::span<const std::byte> run_of(const Filling& filling) {
  static std::map<Filling, std::vector<std::byte>> runs;
  std::vector<std::byte>& run = runs[filling];
  if (!run.empty()) return run;
  const std::size_t element_bytes = size_of(filling.dtype);
  const std::uint64_t sign = filling.negated ? std::uint64_t{1} << (8 * element_bytes - 1) : 0;
  support::RandomValues random(filling.values, filling.dtype, filling.seed);
  support::RandomValues wide(filling.values, DType::f64, ~filling.seed);
  std::mt19937_64 chance(filling.seed);
  run.resize(4'000'037 * element_bytes);
  for (std::size_t at = 0; at < run.size(); at += element_bytes) {
    const bool is_outlier = filling.outliers && chance() % 100 == 0;
    const std::uint64_t bits =
        (is_outlier ? support::bits_of(100 * std::bit_cast<double>(wide.next()), filling.dtype)
                    : random.next()) ^
        sign;
    std::memcpy(&run[at], &bits, element_bytes);
  }
  return run;
}

}  // namespace

void repeat_into(support::Buffer& buffer, std::size_t offset, std::size_t bytes,
                 std::span<const std::byte> run) {
  std::size_t filled = std::min(bytes, run.size());
  buffer.write(run.first(filled), offset);
  for (; filled < bytes; filled *= 2) {
    buffer.write({buffer.data() + offset, std::min(filled, bytes - filled)}, offset + filled);
  }
}

void fill(support::Buffer& buffer, std::size_t offset, std::size_t bytes, const Filling& filling) {
  repeat_into(buffer, offset, bytes, run_of(filling));
}

void fill_halves(support::Buffer& buffer, std::size_t bytes, Filling filling, bool opposite) {
  for (std::size_t offset = 0; offset + bytes <= buffer.size(); offset += bytes) {
    filling.negated = false;
    fill(buffer, offset, bytes / 2, filling);
    filling.negated = opposite;
    fill(buffer, offset + bytes / 2, bytes / 2, filling);
  }
}

}  // namespace repro::bench
