// What every C function needs: exceptions turned into statuses, and C's arguments into the C++ API's.
#pragma once

#include <cstddef>
#include <string>

#include "repro/accumulator.hpp"
#include "repro/attention.hpp"
#include "repro/context.hpp"
#include "repro/error.hpp"
#include "repro/indices.hpp"
#include "repro/repro.h"
#include "repro/tensor.hpp"

// NOLINTBEGIN(readability-identifier-naming): C names these.
struct repro_context {
  repro::Context context;
  std::string description = context.description();
};

struct repro_accumulator {
  repro::Accumulator sum;
};
// NOLINTEND(readability-identifier-naming)

namespace repro::capi {

// Call it while handling an exception. It sets the thread's last error.
repro_status status_of_current_exception() noexcept;

// The body of a C function.
template <class Work>
repro_status guarded(const Work& work) noexcept {
  try {
    work();
    return REPRO_OK;
  } catch (...) {
    return status_of_current_exception();
  }
}

// Throws `invalid_argument`, with the text `name` + `complaint`.
[[noreturn]] void refuse(const char* name, const std::string& complaint);

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(name, " is null");
  return *pointer;
}

inline const Context& context_of(const repro_context* context) {
  return required(context, "context").context;
}

void copy_growable(const void* callers, std::size_t least_bytes, void* ours, std::size_t our_bytes);

// The caller's struct as this release has it. It must have `least_bytes`; the fields that it lacks are zero.
template <class Args>
Args read(const Args* callers, std::size_t least_bytes = sizeof(Args)) {
  Args args;
  copy_growable(callers, least_bytes, &args, sizeof args);
  return args;
}

// A struct of options may be null, or end after any field.
template <class Options>
Options read_options(const Options* callers) {
  return callers == nullptr ? Options{} : read(callers, sizeof callers->struct_size);
}

bool is_zero(const void* bytes, std::size_t size);

// Refuses a field that is set although the call does not take it. `why` follows its name.
template <class Field>
void require_unset(const Field& field, const char* name, const char* why) {
  if (!is_zero(static_cast<const void*>(&field), sizeof field)) refuse(name, why);
}

// Refuses a value outside `least` to `greatest`.
int in_range(std::int64_t value, int least, int greatest, const char* name);

DType dtype_from(std::int64_t dtype, const char* name);
Mode mode_from(std::int64_t mode);
std::optional<Arithmetic> arithmetic_from(std::int64_t arithmetic);
MatrixView view_of(const repro_matrix& matrix, const char* name);
VectorView view_of(const repro_vector& vector, const char* name);
MatrixBatch rows_of(const repro_rows& rows, const char* name);
IndexView indices_of(const repro_vector& vector, const char* name);
HeadsView view_of(const repro_heads& heads, const char* name);
TensorView view_of(const repro_tensor& tensor, const char* name);

inline VectorView view_at(const repro_vector* vector, const char* name) {
  return view_of(required(vector, name), name);
}

template <class View>
bool is_present(const View& view) {
  return view.dtype != 0 || view.data != nullptr;
}

template <class View>
auto optional_view_of(const View& view, const char* name) -> std::optional<decltype(view_of(view, name))> {
  if (!is_present(view)) return std::nullopt;
  return view_of(view, name);
}

}  // namespace repro::capi
