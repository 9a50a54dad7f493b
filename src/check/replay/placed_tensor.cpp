#include "src/check/replay/placed_tensor.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>

namespace repro::check {
namespace {

void require_memory_for(const std::string& what, const std::vector<std::int64_t>& shape, DType dtype) {
  // A small file can ask for any size: by a K of 0, or by strides of 0.
  double bytes = size_of(dtype);
  for (const std::int64_t size : shape) bytes *= static_cast<double>(size);
  support::require_host_memory(bytes, fmt::format("{}, {} {},", what, fmt::join(shape, "x"), name(dtype)));
}

}  // namespace

DType dtype_of(const compare::TensorInfo& tensor) {
  if (const std::optional<DType> dtype = library_dtype(tensor.type)) return *dtype;
  throw std::runtime_error(
      fmt::format("{} is {}, but repro's types are bf16, f16, f32, f64, e4m3, e5m2, i8 and i32", tensor.name,
                  name(tensor.type)));
}

PlacedTensor load_tensor(const dumps::NamedTensors& file, const std::string& name, support::Device device) {
  const compare::TensorInfo& info = file.info(name);
  const DType dtype = dtype_of(info);
  require_memory_for(name, info.shape, dtype);
  return {dtype, info.shape, support::Buffer(device, file.read(name))};
}

PlacedTensor make_output(const std::vector<std::int64_t>& shape, DType dtype, support::Device device) {
  require_memory_for("out", shape, dtype);
  std::size_t bytes = size_of(dtype);
  for (const std::int64_t size : shape) bytes *= size;
  return {dtype, shape, support::Buffer(device, bytes)};
}

}  // namespace repro::check
