// Reading safetensors files.
#pragma once

#include "src/dumps/named_tensors.hpp"
#include "src/dumps/storage/binary_dump.hpp"

namespace repro::dumps {

inline constexpr std::string_view kSafetensorsFormat = "a safetensors";

// Tensors are in their recorded order, or else in that of their names.
void read_safetensors(const InputFile& file, BinaryDump& dump);

// For those who take this format alone.
class SafetensorsFile : public NamedTensors {
 public:
  explicit SafetensorsFile(const std::filesystem::path& path);
};

}  // namespace repro::dumps
