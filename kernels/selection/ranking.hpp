// The order of a row's elements, as integers. No two are equal, so every way of sorting gives one result.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/arith/formats.hpp"

namespace repro {

template <class Real>
using RankKey = std::conditional_t<sizeof(Real) == 8, std::uint64_t, std::uint32_t>;

// A key, and below it 32 bits for a column. The least item comes first.
template <class Real>
using RankItem = std::conditional_t<sizeof(Real) == 8, detail::Uint128, std::uint64_t>;

// It is never all ones, so that can stand for no element.
template <class Real>
REPRO_HOST_DEVICE RankKey<Real> rank_key(Real value, bool descending) {
  using Key = RankKey<Real>;
  constexpr Key kSign = Key{1} << (8 * sizeof(Key) - 1);
  const auto bits = __builtin_bit_cast(Key, value + 0);
  const Key of_number = bits ^ ((bits & kSign) != 0 ? ~Key{0} : kSign);
  const Key ascending = value != value ? ~Key{1} : of_number;  // NOLINT(misc-redundant-expression)
  return descending ? ~ascending : ascending;
}

template <class Real>
REPRO_HOST_DEVICE RankItem<Real> rank_item(Real value, bool descending, int col) {
  return RankItem<Real>{rank_key(value, descending)} << 32 | static_cast<std::uint32_t>(col);
}

// Puts indices in the order of the destinations that they name. Those that name none get `destinations`.
REPRO_HOST_DEVICE std::uint64_t destination_item(std::int64_t index, std::int64_t destinations, int place) {
  const std::int64_t key = index >= 0 && index < destinations ? index : destinations;
  return static_cast<std::uint64_t>(key) << 32 | static_cast<std::uint32_t>(place);
}

REPRO_HOST_DEVICE std::int64_t destination_of(std::uint64_t item) {
  return static_cast<std::int64_t>(item >> 32);
}

template <class Item>
REPRO_HOST_DEVICE int column_of(Item item) {
  return static_cast<int>(static_cast<std::uint32_t>(item));
}

// Of an item in descending order. A zero comes back as +0.
REPRO_HOST_DEVICE float value_of_item(std::uint64_t item) {
  const auto key = static_cast<std::uint32_t>(item >> 32);
  return __builtin_bit_cast(float, (key & arith::kF32Sign) != 0 ? key : key ^ ~arith::kF32Sign);
}

}  // namespace repro
