#include "src/capi/boundary.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <new>

namespace repro::capi {
namespace {

// C's constants are the C++ enumerators, plus one where zero means "unset".
static_assert(REPRO_INVALID_ARGUMENT == static_cast<int>(Status::invalid_argument));
static_assert(REPRO_TRANSPORT_ERROR == static_cast<int>(Status::transport_error));
static_assert(REPRO_I32 == static_cast<int>(DType::i32) + 1);
static_assert(REPRO_AMPERE_F16 == static_cast<int>(Arithmetic::ampere_f16) + 1);
static_assert(REPRO_EXACT == static_cast<int>(Mode::exact));

// Beyond this, a `struct_size` was surely never set.
constexpr std::uint64_t kMostStructBytes = 4096;

// An array, so that reporting a lack of memory needs none.
thread_local char last_error[1024] = "";

repro_status record(repro_status status, const char* text) noexcept {
  std::snprintf(last_error, sizeof last_error, "%s", text);
  return status;
}

}  // namespace

repro_status status_of_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record(static_cast<repro_status>(error.status()), error.what());
  } catch (const std::bad_alloc&) {
    return record(REPRO_OUT_OF_MEMORY, "memory ran out");
  } catch (const std::exception& error) {
    return record(REPRO_INTERNAL_ERROR, error.what());
  } catch (...) {
    return record(REPRO_INTERNAL_ERROR, "an unknown exception");
  }
}

void refuse(const char* name, const std::string& complaint) {
  throw Error(Status::invalid_argument, name + complaint);
}

bool is_zero(const void* bytes, std::size_t size) {
  const auto* first = static_cast<const unsigned char*>(bytes);
  unsigned char any = 0;
  for (std::size_t i = 0; i < size; ++i) any |= first[i];
  return any == 0;
}

void copy_growable(const void* callers, std::size_t least_bytes, void* ours, std::size_t our_bytes) {
  if (callers == nullptr) refuse("args", " is null");
  std::uint64_t size = 0;
  std::memcpy(&size, callers, sizeof size);
  if (size < least_bytes || size > kMostStructBytes || size % alignof(std::uint64_t) != 0) {
    refuse("struct_size", " is " + std::to_string(size) + " but must be the size of the struct, which has " +
                              std::to_string(our_bytes) + " bytes in this release and at least " +
                              std::to_string(least_bytes) + " in any");
  }
  if (size > our_bytes && !is_zero(static_cast<const char*>(callers) + our_bytes, size - our_bytes)) {
    throw Error(Status::unsupported, "the struct has " + std::to_string(size) +
                                         " bytes, and sets a field beyond the " + std::to_string(our_bytes) +
                                         " that this release of repro knows");
  }
  std::memset(ours, 0, our_bytes);
  std::memcpy(ours, callers, std::min<std::size_t>(size, our_bytes));
}

int in_range(std::int64_t value, int least, int greatest, const char* name) {
  if (value >= least && value <= greatest) return static_cast<int>(value);
  refuse(name, " is " + std::to_string(value) + " but must be from " + std::to_string(least) + " to " +
                   std::to_string(greatest));
}

DType dtype_from(std::int64_t dtype, const char* name) {
  if (dtype >= REPRO_F16 && dtype <= REPRO_I32) return static_cast<DType>(dtype - 1);
  refuse(name,
         " has the dtype " + std::to_string(dtype) + ", which is none of REPRO_F16 (1) to REPRO_I32 (8)");
}

Mode mode_from(std::int64_t mode) {
  return static_cast<Mode>(in_range(mode, REPRO_ORDERED, REPRO_EXACT, "mode"));
}

std::optional<Arithmetic> arithmetic_from(std::int64_t arithmetic) {
  if (arithmetic == 0) return std::nullopt;
  return static_cast<Arithmetic>(in_range(arithmetic, 0, REPRO_AMPERE_F16, "arithmetic") - 1);
}

MatrixView view_of(const repro_matrix& matrix, const char* name) {
  return {const_cast<void*>(matrix.data),
          dtype_from(matrix.dtype, name),
          matrix.rows,
          matrix.cols,
          matrix.row_stride,
          matrix.col_stride};
}

VectorView view_of(const repro_vector& vector, const char* name) {
  return {const_cast<void*>(vector.data), dtype_from(vector.dtype, name), vector.size, vector.stride};
}

MatrixBatch rows_of(const repro_rows& rows, const char* name) {
  if (rows.count < 1) refuse(name, ".count is " + std::to_string(rows.count) + " but must be at least 1");
  return {rows.count, view_of(rows.first, name), rows.stride};
}

IndexView indices_of(const repro_vector& vector, const char* name) {
  if (vector.dtype != REPRO_I32 && vector.dtype != REPRO_I64) {
    refuse(name, ".dtype is " + std::to_string(vector.dtype) + " but must be REPRO_I32 or REPRO_I64");
  }
  return {const_cast<void*>(vector.data), vector.dtype == REPRO_I32 ? IndexType::i32 : IndexType::i64,
          vector.size, vector.stride};
}

HeadsView view_of(const repro_heads& heads, const char* name) {
  return {const_cast<void*>(heads.data),
          dtype_from(heads.dtype, name),
          heads.batch,
          heads.tokens,
          heads.heads,
          heads.width,
          heads.batch_stride,
          heads.token_stride,
          heads.head_stride,
          heads.element_stride};
}

TensorView view_of(const repro_tensor& tensor, const char* name) {
  if (tensor.dimensions < 0 || tensor.dimensions > kMaxDimensions) {
    refuse(name, " has " + std::to_string(tensor.dimensions) + " dimensions, but must have 0 to " +
                     std::to_string(kMaxDimensions));
  }
  return {const_cast<void*>(tensor.data), dtype_from(tensor.dtype, name), static_cast<int>(tensor.dimensions),
          std::to_array(tensor.shape), std::to_array(tensor.strides)};
}

}  // namespace repro::capi

int32_t repro_version() { return REPRO_VERSION_NUMBER; }

const char* repro_last_error() { return repro::capi::last_error; }
