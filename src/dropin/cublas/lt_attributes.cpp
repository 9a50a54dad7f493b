#include "src/dropin/cublas/lt_attributes.hpp"

#include <algorithm>
#include <memory>

#include "src/dropin/cublas/vocabulary.hpp"

namespace repro::dropin::cublas {
namespace {

// cuBLAS numbers attributes from 0, and 13.4 has reached 40.
constexpr int kAttributeNumbers = 256;

// With no room for the value, `size` gets the room that it needs.
bool get(cublasLtMatmulDesc_t description, int which, std::span<std::byte> value, std::size_t& size) {
  return REPRO_ASK(cublasLtMatmulDescGetAttribute, description,
                   static_cast<cublasLtMatmulDescAttributes_t>(which), value.data(), value.size(),
                   &size) == CUBLAS_STATUS_SUCCESS;
}

bool get(cublasLtMatrixLayout_t layout, int which, std::span<std::byte> value, std::size_t& size) {
  return REPRO_ASK(cublasLtMatrixLayoutGetAttribute, layout,
                   static_cast<cublasLtMatrixLayoutAttribute_t>(which), value.data(), value.size(),
                   &size) == CUBLAS_STATUS_SUCCESS;
}

// The library allocates these, since their sizes change between releases.
void create(cublasLtMatmulDesc_t& description) {
  REPRO_ASK(cublasLtMatmulDescCreate, &description, CUBLAS_COMPUTE_32F, CUDA_R_32F);
}
void create(cublasLtMatrixLayout_t& layout) {
  REPRO_ASK(cublasLtMatrixLayoutCreate, &layout, CUDA_R_32F, 1, 1, 1);
}

struct Destroy {
  void operator()(cublasLtMatmulDesc_t description) const {
    REPRO_ASK(cublasLtMatmulDescDestroy, description);
  }
  void operator()(cublasLtMatrixLayout_t layout) const { REPRO_ASK(cublasLtMatrixLayoutDestroy, layout); }
};

const char* attribute_kind(cublasLtMatmulDesc_t /*description*/) { return "matmul descriptor's attribute"; }
const char* attribute_kind(cublasLtMatrixLayout_t /*layout*/) { return "matrix layout's attribute"; }

template <class Descriptor>
void read_whole(Descriptor descriptor, int which, std::span<std::byte> value) {
  std::size_t size = 0;
  const bool was_read = get(descriptor, which, value, size);
  if (was_read ? size != value.size() : get(descriptor, which, {}, size))
    not_offered(attribute_kind(descriptor), which);
}

}  // namespace

void read_attribute(cublasLtMatmulDesc_t description, int which, std::span<std::byte> value) {
  read_whole(description, which, value);
}

void read_attribute(cublasLtMatrixLayout_t layout, int which, std::span<std::byte> value) {
  read_whole(layout, which, value);
}

template <class Descriptor>
Defaults<Descriptor>::Defaults(std::span<const int> understood) {
  Descriptor fresh = nullptr;
  create(fresh);
  if (fresh == nullptr) cannot_take("cuBLASLt could not make a descriptor");
  const std::unique_ptr<std::remove_pointer_t<Descriptor>, Destroy> owner(fresh);
  for (int which = 0; which < kAttributeNumbers; ++which) {
    std::size_t size = 0;
    if (std::ranges::count(understood, which) > 0 || !get(fresh, which, {}, size)) continue;
    attributes_.push_back({which, std::vector<std::byte>(size)});
    read_whole(fresh, which, attributes_.back().value);
  }
}

template <class Descriptor>
void Defaults<Descriptor>::check(Descriptor descriptor) const {
  std::vector<std::byte> actual;
  for (const auto& [which, value] : attributes_) {
    actual.resize(value.size());
    std::size_t size = 0;
    if (!get(descriptor, which, actual, size) || actual != value)
      not_offered(attribute_kind(descriptor), which);
  }
}

template class Defaults<cublasLtMatmulDesc_t>;
template class Defaults<cublasLtMatrixLayout_t>;

}  // namespace repro::dropin::cublas
