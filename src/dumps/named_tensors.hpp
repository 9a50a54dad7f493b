// A dump's whole tensors, by name. Errors name the file and the fault.
#pragma once

#include "src/dumps/dump.hpp"

namespace repro::dumps {

class NamedTensors {
 public:
  explicit NamedTensors(const std::filesystem::path& path) : NamedTensors(path, open_dump(path, {})) {}
  NamedTensors(std::filesystem::path path, std::unique_ptr<Dump> dump)
      : path_(std::move(path)), dump_(std::move(dump)) {}

  [[nodiscard]] const std::vector<compare::TensorInfo>& tensors() const { return dump_->tensors; }
  [[nodiscard]] bool has(const std::string& name) const;
  [[nodiscard]] const compare::TensorInfo& info(const std::string& name) const;
  // For a message: the first few, in quotes.
  [[nodiscard]] std::string listed_names() const;
  // It reads to the end, where a wrong checksum shows, but keeps only `most_bytes`.
  [[nodiscard]] std::vector<std::byte> read(const std::string& name, std::size_t most_bytes = SIZE_MAX) const;

 private:
  std::filesystem::path path_;
  std::unique_ptr<Dump> dump_;
};

}  // namespace repro::dumps
