// The attributes of cuBLASLt's descriptors. The loaded release may have more, or fewer, than our headers.
#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "src/dropin/cublas/vocabulary.hpp"

namespace repro::dropin::cublas {

// cuBLAS numbers attributes from 0, and 13.4 has reached 40.
inline constexpr int kAttributeNumbers = 256;

// With no room for the value, `size` gets the room that it needs.
inline bool get(cublasLtMatmulDesc_t description, int which, std::span<std::byte> value, std::size_t& size) {
  return REPRO_ASK(cublasLtMatmulDescGetAttribute, description,
                   static_cast<cublasLtMatmulDescAttributes_t>(which), value.data(), value.size(),
                   &size) == CUBLAS_STATUS_SUCCESS;
}

inline bool get(cublasLtMatrixLayout_t layout, int which, std::span<std::byte> value, std::size_t& size) {
  return REPRO_ASK(cublasLtMatrixLayoutGetAttribute, layout,
                   static_cast<cublasLtMatrixLayoutAttribute_t>(which), value.data(), value.size(),
                   &size) == CUBLAS_STATUS_SUCCESS;
}

// The library allocates these, since their sizes change between releases.
inline void create(cublasLtMatmulDesc_t& description) {
  REPRO_ASK(cublasLtMatmulDescCreate, &description, CUBLAS_COMPUTE_32F, CUDA_R_32F);
}
inline void create(cublasLtMatrixLayout_t& layout) {
  REPRO_ASK(cublasLtMatrixLayoutCreate, &layout, CUDA_R_32F, 1, 1, 1);
}

struct Destroy {
  void operator()(cublasLtMatmulDesc_t description) const {
    REPRO_ASK(cublasLtMatmulDescDestroy, description);
  }
  void operator()(cublasLtMatrixLayout_t layout) const { REPRO_ASK(cublasLtMatrixLayoutDestroy, layout); }
};

inline const char* attribute_kind(cublasLtMatmulDesc_t /*description*/) {
  return "matmul descriptor's attribute";
}
inline const char* attribute_kind(cublasLtMatrixLayout_t /*layout*/) { return "matrix layout's attribute"; }

// Leaves `value` alone if the loaded release lacks the attribute, and declines if it has another size.
void read_attribute(auto descriptor, int which, std::span<std::byte> value) {
  std::size_t size = 0;
  const bool was_read = get(descriptor, which, value, size);
  if (was_read ? size != value.size() : get(descriptor, which, {}, size))
    not_offered(attribute_kind(descriptor), which);
}

// An attribute that the loaded release lacks is zero.
template <class Value>
Value attribute(auto descriptor, int which) {
  Value value{};
  read_attribute(descriptor, which, std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

using AttributeValues = std::vector<std::pair<int, std::vector<std::byte>>>;

// The attributes that the loaded release has and we do not understand, with their values in a new descriptor.
template <class Descriptor>
AttributeValues other_attributes(std::span<const int> understood) {
  Descriptor fresh = nullptr;
  create(fresh);
  if (fresh == nullptr) cannot_take("cuBLASLt could not make a descriptor");
  const std::unique_ptr<std::remove_pointer_t<Descriptor>, Destroy> owner(fresh);
  AttributeValues values;
  for (int which = 0; which < kAttributeNumbers; ++which) {
    std::size_t size = 0;
    if (std::ranges::count(understood, which) > 0 || !get(fresh, which, {}, size)) continue;
    read_attribute(fresh, which, values.emplace_back(which, std::vector<std::byte>(size)).second);
  }
  return values;
}

// Declines a descriptor in which one of those was changed. `understood` is the same in every call.
template <class Descriptor>
void require_defaults(Descriptor descriptor, std::span<const int> understood) {
  static const auto& defaults = *new AttributeValues(other_attributes<Descriptor>(understood));
  std::vector<std::byte> actual;
  for (const auto& [which, value] : defaults) {
    actual.resize(value.size());
    std::size_t size = 0;
    if (!get(descriptor, which, actual, size) || actual != value)
      not_offered(attribute_kind(descriptor), which);
  }
}

}  // namespace repro::dropin::cublas
