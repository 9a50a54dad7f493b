// What torch.save was given, rebuilt from its pickle as tensors and values.
#pragma once

#include <functional>

#include "src/dumps/storage/binary_dump.hpp"
#include "src/dumps/torch/pickle.hpp"

namespace repro::dumps {

// Where the bytes of a storage lie.
struct Storage {
  std::size_t member = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  bool is_deflated = false;
  bool big_endian = false;
};

using FindStorage = std::function<Storage(std::string_view key)>;

// From "torch.FloatStorage" or "torch.float8_e5m2".
std::optional<compare::ElementType> torch_element_type(std::string_view name);

// Each tensor is named by the keys and indices that lead to it. The file's size bounds how far views expand.
void add_saved_value(const Pickle& pickle, const FindStorage& find_storage, BinaryDump& dump);

}  // namespace repro::dumps
