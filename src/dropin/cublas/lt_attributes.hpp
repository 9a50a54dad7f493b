// The attributes of cuBLASLt's descriptors. The loaded release may have more, or fewer, than our headers.
#pragma once

#include <cublasLt.h>

#include <cstddef>
#include <span>
#include <vector>

namespace repro::dropin::cublas {

// These leave `value` alone if the loaded release lacks the attribute, and decline if it has another size.
void read_attribute(cublasLtMatmulDesc_t description, int which, std::span<std::byte> value);
void read_attribute(cublasLtMatrixLayout_t layout, int which, std::span<std::byte> value);

// An attribute that the loaded release lacks is zero.
template <class Value, class Descriptor>
Value attribute(Descriptor descriptor, int which) {
  Value value{};
  read_attribute(descriptor, which, std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

// The attributes that the loaded release has and we do not understand, with their values in a new descriptor.
template <class Descriptor>
class Defaults {
 public:
  explicit Defaults(std::span<const int> understood);

  // Declines a descriptor in which one of them was changed.
  void check(Descriptor descriptor) const;

 private:
  struct Attribute {
    int which;
    std::vector<std::byte> value;
  };

  std::vector<Attribute> attributes_;
};

}  // namespace repro::dropin::cublas
