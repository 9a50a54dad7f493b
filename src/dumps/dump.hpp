// One file of tensors, in any format. Errors are std::runtime_error, and name the file and the fault.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "src/compare/tensor.hpp"

namespace repro::dumps {

struct ReadOptions {
  // For files that do not say: raw binary, and npy files of types that NumPy lacks. Text is rounded to it.
  std::optional<compare::ElementType> type;
  std::optional<compare::Shape> shape;
};

// Hashes of what a table holds besides its numbers. Each is empty if there is none.
struct TextWords {
  std::string labels;   // columns of words, and an index that does not just count the rows
  std::string remarks;  // titles, the header and comments

  bool operator==(const TextWords&) const = default;
};

class Dump {
 public:
  virtual ~Dump() = default;

  // The stream must not outlive the Dump. Several may be open at once.
  [[nodiscard]] virtual std::unique_ptr<compare::ElementStream> read(std::size_t tensor) const = 0;

  // A format with no names has one tensor, whose name is empty.
  std::vector<compare::TensorInfo> tensors;
  // Whether that order is the one in which the writer made them. If not, it means nothing.
  bool order_is_recorded = false;
  // A match then proves only the printed digits.
  bool is_text = false;
  TextWords words;
  // Choices made in reading that a user could have expected otherwise, and what was passed over.
  std::vector<std::string> notes;
};

// Whether a file met in a folder should be opened. Raw binary counts only if `options` has a type.
bool looks_like_dump(const std::filesystem::path& path, const ReadOptions& options);

std::unique_ptr<Dump> open_dump(const std::filesystem::path& path, const ReadOptions& options);

// Any file, whatever it holds, as one tensor of u8.
std::unique_ptr<Dump> open_bytes(const std::filesystem::path& path);

}  // namespace repro::dumps
