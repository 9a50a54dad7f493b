#include "src/core/reduce/accumulator_format.hpp"

#include <algorithm>
#include <string_view>

#include "src/core/fail.hpp"

namespace repro::core {
namespace {

constexpr std::string_view kMagic = "REPROACC";
constexpr std::uint32_t kVersion = 1;
static_assert(ExactSum::kLimbs == 136 && ExactSum::kUnit == -2148, "version 1 holds these digits");

constexpr std::size_t kVersionAt = kMagic.size();
constexpr std::size_t kSpecialsAt = kVersionAt + 4;
constexpr std::size_t kDigitsAt = kSpecialsAt + 4;
constexpr std::size_t kSavedBytes = kDigitsAt + sizeof(Digits) + 4;

// zlib's CRC-32. The library links nothing that users would have to find.
std::uint32_t checksum(std::span<const std::byte> bytes) {
  std::uint32_t remainder = ~0U;
  for (const std::byte byte : bytes) {
    remainder ^= std::to_integer<std::uint32_t>(byte);
    for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder & 1) * 0xEDB88320;
  }
  return ~remainder;
}

void append_word(std::vector<std::byte>& bytes, std::uint32_t word) {
  for (int shift = 0; shift < 32; shift += 8) bytes.push_back(static_cast<std::byte>(word >> shift));
}

std::uint32_t word_at(std::span<const std::byte> bytes, std::size_t offset) {
  std::uint32_t word = 0;
  for (int i = 0; i < 4; ++i) word |= std::to_integer<std::uint32_t>(bytes[offset + i]) << 8 * i;
  return word;
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(Status::invalid_argument, "Accumulator::load: ", parts...);
}

// Every version starts with the magic and its number, and ends with the checksum.
void check_envelope(std::span<const std::byte> bytes) {
  const auto magic = std::as_bytes(std::span(kMagic));
  const std::size_t compared = std::min(bytes.size(), magic.size());
  if (!std::ranges::equal(bytes.first(compared), magic.first(compared))) {
    refuse("the bytes do not start with ", kMagic, ", so they are not a saved accumulator");
  }
  if (bytes.size() < kDigitsAt || (word_at(bytes, kVersionAt) == kVersion && bytes.size() != kSavedBytes)) {
    refuse("there are ", bytes.size(), " bytes, but a saved accumulator has ", kSavedBytes);
  }
  if (checksum(bytes.first(bytes.size() - 4)) != word_at(bytes, bytes.size() - 4)) {
    refuse("the checksum does not match, so the bytes are damaged");
  }
  if (const std::uint32_t version = word_at(bytes, kVersionAt); version != kVersion) {
    fail(version > kVersion ? Status::unsupported : Status::invalid_argument,
         "Accumulator::load: the bytes are of version ", version, ", but this release reads version ",
         kVersion);
  }
}

}  // namespace

Digits canonical_digits(const ExactSum& sum) {
  Digits digits{};
  if (sum.specials == 0)
    sum.carry_through(false, [&](int index, std::uint32_t digit) { digits[index] = digit; });
  return digits;
}

std::vector<std::byte> save_sum(const ExactSum& sum) {
  const auto magic = std::as_bytes(std::span(kMagic));
  std::vector<std::byte> bytes(magic.begin(), magic.end());
  append_word(bytes, kVersion);
  append_word(bytes, sum.specials);
  for (const std::uint32_t digit : canonical_digits(sum)) append_word(bytes, digit);
  append_word(bytes, checksum(bytes));
  return bytes;
}

ExactSum load_sum(std::span<const std::byte> bytes) {
  check_envelope(bytes);
  ExactSum sum{};
  sum.specials = word_at(bytes, kSpecialsAt);
  if (sum.specials > detail::kNan) refuse("the flags are ", sum.specials, ", but only 0 to 3 have a meaning");
  for (int index = 0; index < ExactSum::kLimbs; ++index) {
    const std::uint32_t digit = word_at(bytes, kDigitsAt + 4 * static_cast<std::size_t>(index));
    if (sum.specials != 0 && digit != 0) refuse("the sum is marked infinite or NaN, but has digits");
    const bool holds_sign = index == ExactSum::kLimbs - 1;
    sum.add_to_limb(index, holds_sign ? std::int64_t{static_cast<std::int32_t>(digit)} : digit);
  }
  return sum;
}

}  // namespace repro::core
