// The views of one call of attention: each is checked, noted for the checks of memory, and returned as the
// kernels take it.
#pragma once

#include <array>
#include <initializer_list>

#include "kernels/attention/problem.hpp"
#include "repro/attention.hpp"
#include "src/core/view_checks.hpp"

namespace repro::core {

using HeadsShape = std::array<std::int64_t, 4>;

inline HeadsShape shape_of(const ConstHeadsView& view) {
  return {view.batch, view.tokens, view.heads, view.width};
}

// "2x128x32x64"
std::string describe(const HeadsShape& shape);

// A problem marks an absent argument by null. One that is given may be null too: if it is empty, or in a
// query.
inline const void* never_null(const void* data) {
  static constexpr std::int64_t kNeverRead = 0;
  return data != nullptr ? data : &kNeverRead;
}

class HeadsArguments {
 public:
  explicit HeadsArguments(const char* operation) : checks{operation, Types::of_products} {}

  StridedHeads<const void> read(const char* name, const ConstHeadsView& view);
  StridedHeads<void> write(const char* name, const HeadsView& view);
  Integers read_integers(const char* name, const ConstVectorView& view, std::int64_t size);
  void note_input(const NamedView& named);

  void require_type(const char* name, DType dtype, std::initializer_list<DType> allowed) const;
  void require_shape(const char* name, const ConstHeadsView& view, const HeadsShape& shape) const;

  [[nodiscard]] bool has_output() const;
  void check_memory() const;
  [[nodiscard]] Operands operands() const {
    return {checks, {inputs_.data(), input_count_}, {outputs_.data(), output_count_}};
  }

  ViewChecks checks;

 private:
  NamedView checked(const char* name, const ConstHeadsView& view) const;

  std::array<NamedView, 16> inputs_;
  std::array<NamedView, 5> outputs_;
  std::size_t input_count_ = 0;
  std::size_t output_count_ = 0;
};

}  // namespace repro::core
