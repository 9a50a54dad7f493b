// The tensors that compute and audit read, and their copies where a context can work on them.
#pragma once

#include "repro/view.hpp"
#include "src/dumps/named_tensors.hpp"
#include "src/support/buffer.hpp"

namespace repro::check {

// `path` is a dump in any format, or a folder with a file for each tensor, such as a.npy. Of a folder, only
// the files with these names are opened. If there is one name, it is also given to a nameless tensor.
// The readers' notes go to standard error.
dumps::NamedTensors open_operands(const std::filesystem::path& path, const std::vector<std::string>& names);

struct PlacedTensor {
  DType dtype;
  std::vector<std::int64_t> shape;
  support::Buffer buffer;

  [[nodiscard]] bool is_batch() const { return shape.size() == 3; }
  [[nodiscard]] MatrixBatch matrices() const {
    const MatrixView first = row_major(buffer.data(), dtype, shape[shape.size() - 2], shape.back());
    const std::int64_t count = is_batch() ? shape.front() : 1;
    return strided_batch(first, count, count > 0 ? elements().size / count : 0);
  }
  [[nodiscard]] ConstVectorView elements() const {
    return {buffer.data(), dtype, static_cast<std::int64_t>(buffer.size()) / size_of(dtype)};
  }
  [[nodiscard]] ScalarView scalar() const { return {buffer.data(), dtype}; }
};

// Throws if the library lacks the tensor's type.
DType dtype_of(const compare::TensorInfo& tensor);

// `taken_as` gives the same bytes another type.
PlacedTensor load_tensor(const dumps::NamedTensors& file, const std::string& name, support::Device device,
                         std::optional<DType> taken_as = std::nullopt);

// Throws unless the tensor is i32 or i64.
std::vector<std::int64_t> read_integers(const dumps::NamedTensors& file, const std::string& name);

PlacedTensor make_output(const std::vector<std::int64_t>& shape, DType dtype, support::Device device);

}  // namespace repro::check
