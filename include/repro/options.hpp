// The options of a call. With the inputs' values, they alone decide the result's bits (docs/arithmetic.md).
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "repro/view.hpp"

namespace repro {

enum class Mode : std::uint8_t {
  ordered,  ///< One fixed order of operations.
  exact,    ///< The real-number result, rounded once. Reductions and `gemv` have it.
};

/// "ordered" or "exact".
std::string_view name(Mode mode);

/// How a chain adds its products.
enum class Arithmetic : std::uint8_t {
  hopper,  ///< The tensor cores of sm_90 and sm_100. Any CPU replays it.
  ampere,  ///< The tensor cores of sm_80 to sm_89. Any CPU replays it.
};

/// "hopper" or "ampere".
std::string_view name(Arithmetic arithmetic);

struct ReduceOptions {
  Mode mode = Mode::ordered;
};

struct GemmOptions {
  Mode mode = Mode::ordered;
  /// Unset, it is `Context::default_arithmetic`. Naming it pins the bits: a device that lacks it refuses.
  std::optional<Arithmetic> arithmetic = std::nullopt;
  /// A power of two. K is cut into this many leaves, whose sums are added in a fixed tree.
  std::int64_t split_k = 1;
  /// Ordered mode rounds it to the accumulator's type (f32 for 16-bit inputs); exact mode takes it as it is.
  /// If it is then zero, A and B are not read.
  double alpha = 1;
  /// Taken like alpha. If it is then zero, C is not read.
  double beta = 0;
  /// N values, added to every row. Of the input type or f32; in exact mode, of any type.
  std::optional<ConstVectorView> bias = std::nullopt;
};

}  // namespace repro
