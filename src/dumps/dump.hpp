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
  // Choices made in reading that a user could have expected otherwise, and what was passed over.
  std::vector<std::string> notes;
};

// Whether a file met in a folder should be opened, by its name. Raw binary counts only if `options` has a
// type.
bool looks_like_dump(const std::filesystem::path& path, const ReadOptions& options);

std::unique_ptr<Dump> open_dump(const std::filesystem::path& path, const ReadOptions& options);

}  // namespace repro::dumps
