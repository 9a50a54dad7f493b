#include "src/core/reduce/accumulator_format.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "src/core/view_checks.hpp"

namespace repro::core {
namespace {

constexpr std::string_view kMagic = "REPROACC";
constexpr std::uint32_t kVersion = 1;
static_assert(ExactSum::kLimbs == 136 && ExactSum::kUnit == -2148, "version 1 holds these digits");

struct Saved {
  std::array<char, kMagic.size()> magic;
  std::uint32_t version;
  std::uint32_t specials;
  Digits digits;
  std::uint32_t checksum;
};
static_assert(sizeof(Saved) == 564 && std::endian::native == std::endian::little);

// zlib's CRC-32, of all before the checksum. The library links nothing that users would have to find.
std::uint32_t checksum_of(std::span<const std::byte> bytes) {
  std::uint32_t remainder = ~0U;
  for (const std::byte byte : bytes.first(bytes.size() - sizeof(Saved::checksum))) {
    remainder ^= std::to_integer<std::uint32_t>(byte);
    for (int bit = 0; bit < 8; ++bit) remainder = remainder >> 1 ^ (remainder & 1) * 0xEDB88320;
  }
  return ~remainder;
}

constexpr ViewChecks kLoadChecks{"Accumulator::load"};

// Every version starts with the magic and its number, and ends with the checksum.
Saved opened(std::span<const std::byte> bytes) {
  const auto magic = std::as_bytes(std::span(kMagic));
  const std::size_t compared = std::min(bytes.size(), magic.size());
  if (!std::ranges::equal(bytes.first(compared), magic.first(compared))) {
    kLoadChecks.refuse("the bytes do not start with ", kMagic, ", so they are not a saved accumulator");
  }
  Saved saved{};
  std::ranges::copy(bytes.first(std::min(bytes.size(), sizeof saved)), reinterpret_cast<std::byte*>(&saved));
  if (bytes.size() < offsetof(Saved, digits) || (saved.version == kVersion && bytes.size() != sizeof saved)) {
    kLoadChecks.refuse("there are ", bytes.size(), " bytes, but a saved accumulator has ", sizeof saved);
  }
  std::memcpy(&saved.checksum, bytes.last(sizeof saved.checksum).data(), sizeof saved.checksum);
  if (checksum_of(bytes) != saved.checksum)
    kLoadChecks.refuse("the checksum does not match, so the bytes are damaged");
  if (saved.version != kVersion) {
    fail(saved.version > kVersion ? Status::unsupported : Status::invalid_argument,
         "Accumulator::load: the bytes are of version ", saved.version, ", but this release reads version ",
         kVersion);
  }
  return saved;
}

}  // namespace

Digits canonical_digits(const ExactSum& sum) {
  Digits digits{};
  if (sum.specials == 0)
    sum.carry_through(false, [&](int index, std::uint32_t digit) { digits[index] = digit; });
  return digits;
}

std::vector<std::byte> save_sum(const ExactSum& sum) {
  Saved saved{{}, kVersion, sum.specials, canonical_digits(sum), 0};
  kMagic.copy(saved.magic.data(), saved.magic.size());
  const auto bytes = std::as_bytes(std::span(&saved, 1));
  saved.checksum = checksum_of(bytes);
  return {bytes.begin(), bytes.end()};
}

ExactSum load_sum(std::span<const std::byte> bytes) {
  const Saved saved = opened(bytes);
  ExactSum sum{};
  sum.specials = saved.specials;
  if (sum.specials > detail::kNan)
    kLoadChecks.refuse("the flags are ", sum.specials, ", but only 0 to 3 have a meaning");
  for (int index = 0; index < ExactSum::kLimbs; ++index) {
    const std::uint32_t digit = saved.digits[index];
    if (sum.specials != 0 && digit != 0)
      kLoadChecks.refuse("the sum is marked infinite or NaN, but has digits");
    const bool holds_sign = index == ExactSum::kLimbs - 1;
    sum.add_to_limb(index, holds_sign ? std::int64_t{static_cast<std::int32_t>(digit)} : digit);
  }
  return sum;
}

}  // namespace repro::core
