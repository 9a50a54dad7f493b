// Reading safetensors files.
#pragma once

#include "src/dumps/binary_dump.hpp"

namespace repro::dumps {

inline constexpr std::string_view kSafetensorsFormat = "a safetensors";

// Tensors are in their recorded order, or else in that of their names.
void read_safetensors(const InputFile& file, BinaryDump& dump);

// For those who take this format alone, and whole tensors by name. Errors name the file and the fault.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::filesystem::path& path);

  [[nodiscard]] const std::vector<compare::TensorInfo>& tensors() const { return dump_->tensors; }
  [[nodiscard]] bool has(const std::string& name) const;
  [[nodiscard]] const compare::TensorInfo& info(const std::string& name) const;
  [[nodiscard]] std::vector<std::byte> read(const std::string& name) const;

 private:
  std::filesystem::path path_;
  std::unique_ptr<Dump> dump_;
};

}  // namespace repro::dumps
