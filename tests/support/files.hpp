// Files and programs, for tests.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace repro::tests {

// A new folder, removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  [[nodiscard]] std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

std::string read_text(const std::filesystem::path& path);
void write_text(const std::filesystem::path& path, const std::string& text);

struct Outcome {
  int status;
  std::string output;  // and errors
};

// Runs a program that was built beside the tests.
Outcome run_program(const std::string& name, std::vector<std::string> arguments);

}  // namespace repro::tests
