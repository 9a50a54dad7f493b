#pragma once

#include <filesystem>

#include "src/compare/tensor.hpp"

namespace repro::dumps {

struct Tensor {
  std::string name;
  compare::ElementType type;
  compare::Shape shape;
  std::span<const std::byte> bytes;  // row-major
};

// A recorded order goes into the metadata, and is read back as Dump::order_is_recorded.
enum class TensorOrder : std::uint8_t { unrecorded, recorded };

// The file is replaced whole or not at all. Throws std::runtime_error, also for a name that is repeated or
// not UTF-8, and for bytes that do not fit their shape.
void write_safetensors(const std::filesystem::path& path, const std::vector<Tensor>& tensors,
                       TensorOrder order = TensorOrder::unrecorded);

}  // namespace repro::dumps
