// The files that repro-check's compute and audit read.
#pragma once

#include <cstring>

#include "reference/formats.hpp"
#include "repro/testing/host_tensor.hpp"
#include "src/dumps/safetensors_writer.hpp"
#include "tests/support/gemm_testing.hpp"

namespace repro::tests {

struct Stored {
  std::string name;
  DType dtype;
  std::vector<std::int64_t> shape;
  std::vector<std::byte> bytes = {};
  std::optional<compare::ElementType> in_file = std::nullopt;  // a type of the same size that repro lacks

  [[nodiscard]] MatrixView view() { return row_major(bytes.data(), dtype, shape.front(), shape.back()); }
  [[nodiscard]] std::vector<double> values() const {
    return reference::row_values(row_major(bytes.data(), dtype, 1, std::ssize(bytes) / size_of(dtype)), 0);
  }
};

// The elements of all the matrices, row by row or column by column.
inline Stored tensor_of(const std::string& name, const HostMatrix& matrices,
                        const std::vector<std::int64_t>& shape, bool by_columns = false) {
  Stored tensor{name, matrices.view().dtype, shape};
  for (std::int64_t matrix = 0; matrix < matrices.count(); ++matrix) {
    const HostTensor dense(by_columns ? matrices.view(matrix).transposed() : matrices.view(matrix));
    tensor.bytes.insert(tensor.bytes.end(), dense.bytes().begin(), dense.bytes().end());
  }
  return tensor;
}

inline std::vector<std::int64_t> stacked_shape(const HostMatrix& stack, std::vector<std::int64_t> sizes) {
  if (stack.count() > 1) sizes.insert(sizes.begin(), stack.count());
  return sizes;
}

// The scales get these shapes.
inline std::vector<Stored> inputs_of(const Sample& sample, const std::vector<std::int64_t>& scale_a = {},
                                     const std::vector<std::int64_t>& scale_b = {}) {
  const SampleSpec& spec = sample.spec;
  std::vector<Stored> all{tensor_of("a", sample.a, stacked_shape(sample.a, {spec.m, spec.k})),
                          tensor_of("b", sample.b, stacked_shape(sample.b, {spec.n, spec.k}), true)};
  if (spec.bias) all.push_back(tensor_of("bias", sample.bias, {sample.bias.view().rows, spec.n}));
  if (spec.scale_a) all.push_back(tensor_of("scale_a", sample.scale_a, scale_a));
  if (spec.scale_b) all.push_back(tensor_of("scale_b", sample.scale_b, scale_b));
  if (is_grouped(spec.form)) all.push_back(tensor_of("group_ends", sample.group_ends, {spec.products}));
  return all;
}

// By the plain model, or MPFR.
inline Stored output_of(const Sample& sample, Arithmetic tensor_cores) {
  return tensor_of("out", model_result(sample, tensor_cores),
                   stacked_shape(sample.c, {sample.spec.m, sample.spec.n}));
}

// A tensor that has no bytes gets random ones.
inline void write_tensors(const std::filesystem::path& path, std::vector<Stored>& tensors) {
  std::vector<dumps::Tensor> entries;
  for (Stored& tensor : tensors) {
    const bool given = !tensor.bytes.empty();
    support::RandomValues random(Values::spread, tensor.dtype, entries.size());
    std::int64_t count = 1;
    for (const std::int64_t size : tensor.shape) count *= size;
    const int size = size_of(tensor.dtype);
    tensor.bytes.resize(count * size);
    for (std::int64_t i = 0; i < count && !given; ++i) {
      const std::uint64_t bits = random.next();
      std::memcpy(&tensor.bytes[i * size], &bits, size);
    }
    entries.push_back({tensor.name, tensor.in_file.value_or(compare::element_type_of(tensor.dtype)),
                       tensor.shape, tensor.bytes});
  }
  dumps::write_safetensors(path, entries);
}

}  // namespace repro::tests
