// Reading and writing safetensors files. Errors are exceptions that name the file and the fault.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "repro/dtype.hpp"

namespace repro::dumps {

struct TensorInfo {
  std::string dtype;  // as the format spells it: "BF16"
  std::vector<std::int64_t> shape;
  std::uint64_t begin = 0;  // in bytes, from the end of the header
  std::uint64_t end = 0;

  // The library's type, if it has this one.
  [[nodiscard]] std::optional<DType> library_dtype() const;
};

// Checks the whole header when it opens, and reads a tensor's bytes only when asked.
class SafetensorsFile {
 public:
  explicit SafetensorsFile(const std::filesystem::path& path);

  [[nodiscard]] const std::map<std::string, TensorInfo>& tensors() const { return tensors_; }
  [[nodiscard]] const TensorInfo& info(const std::string& name) const;
  std::vector<std::byte> read(const std::string& name);

 private:
  void read_header();

  std::filesystem::path path_;
  std::ifstream file_;
  std::uint64_t data_start_ = 0;
  std::map<std::string, TensorInfo> tensors_;
};

struct Tensor {
  std::string name;
  DType dtype;
  std::vector<std::int64_t> shape;
  std::span<const std::byte> bytes;
};

// The file is replaced whole or not at all.
void write_safetensors(const std::filesystem::path& path, const std::vector<Tensor>& tensors);

// A name from a file, in quotes and with control characters escaped.
std::string in_quotes(const std::string& name);

}  // namespace repro::dumps
