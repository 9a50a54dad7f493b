/// @file
/// Views of 32-bit or 64-bit signed integers, such as tokens and positions. They own nothing.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace repro {

/// The type of an index view's elements.
enum class IndexType : std::uint8_t { i64, i32 };

/// Index i is at `data + i * stride`. Void is `void` or `const void`.
template <class Void>
struct BasicIndexView {
  Void* data = nullptr;             ///< The address of index 0, in the context's kind of memory.
  IndexType type = IndexType::i64;  ///< The type of the indices.
  std::int64_t size = 0;            ///< How many indices there are.
  std::int64_t stride = 1;          ///< The distance between them, in elements.

  /// A writable view is also a read-only one.
  template <std::same_as<const void> ConstVoid>
  constexpr operator BasicIndexView<ConstVoid>() const {
    return {data, type, size, stride};
  }
};

/// Indices that a call may write.
using IndexView = BasicIndexView<void>;
/// Indices that a call only reads.
using ConstIndexView = BasicIndexView<const void>;

/// Indices that are `stride` apart. The view is read-only if T is const.
template <class T>
  requires std::signed_integral<T> && (sizeof(T) == 4 || sizeof(T) == 8)
constexpr BasicIndexView<std::conditional_t<std::is_const_v<T>, const void, void>> index_view(
    T* data, std::int64_t size, std::int64_t stride = 1) {
  return {data, sizeof(T) == 4 ? IndexType::i32 : IndexType::i64, size, stride};
}

}  // namespace repro
