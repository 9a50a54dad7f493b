// One file of tensors, in any format. Errors are std::runtime_error, and name the file and the fault.
#pragma once

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>

#include "src/compare/tensor.hpp"
#include "src/dumps/storage/byte_source.hpp"

namespace repro::dumps {

struct ReadOptions {
  // For files that do not say: raw binary, and npy files of types that NumPy lacks. Text is rounded to it.
  std::optional<compare::ElementType> type;
  std::optional<compare::Shape> shape;
  // Reads as the release that wrote manifests of version 1 did, so that their hashes still fit.
  bool as_manifest_v1 = false;
};

// Hashes of what a table holds besides its numbers. Each is empty if there is none.
struct TextWords {
  std::string labels;   // columns of words, and an index that does not just count the rows
  std::string remarks;  // titles, the header and comments

  bool operator==(const TextWords&) const = default;
};

// A small tensor that a reader has made.
struct HeldTensor {
  compare::TensorInfo info;
  std::string bytes;
  std::string written_as = {};  // a compare::WrittenAs for each element, or none

  static HeldTensor of_text(std::string name, std::string text, compare::Role role) {
    const auto size = std::ssize(text);
    return {{std::move(name), compare::ElementType::opaque, {size}, role, std::string(compare::kTextType)},
            std::move(text)};
  }
};

class Dump {
 public:
  virtual ~Dump() = default;

  // The stream must not outlive the Dump. Several may be open at once.
  [[nodiscard]] virtual std::unique_ptr<compare::ElementStream> read(std::size_t tensor) const = 0;
  // A compare::WrittenAs for each element. Null unless the tensor's type hides which are integers or words.
  [[nodiscard]] virtual std::unique_ptr<compare::ElementStream> read_written_as(
      std::size_t /*tensor*/) const {
    return nullptr;
  }
  // From now on, column i of a table is the file's column `order[i]`, as the header counts them.
  virtual void order_columns(const std::vector<std::size_t>& /*order*/) {}
  // If so, it comes first. Values and remarks may follow it.
  [[nodiscard]] bool holds_one_array() const {
    return tensors.size() == 1 ||
           (std::ranges::count_if(tensors, &compare::TensorInfo::is_array) == 1 && tensors[0].is_array());
  }

  // A format with no names has one tensor, whose name is empty.
  std::vector<compare::TensorInfo> tensors;
  // Whether that order is the one in which the writer made them. If not, it means nothing.
  bool order_is_recorded = false;
  // A match then proves only the printed digits.
  bool is_text = false;
  InputFile::Version version{};
  TextWords words;
  std::string header;  // of a table, as text/header.hpp writes it
  // Choices made in reading that a user could have expected otherwise.
  std::vector<std::string> notes;
};

// Whether a file met in a folder should be opened. Raw binary counts only if `options` has a type.
bool looks_like_dump(const std::filesystem::path& path, const ReadOptions& options);

// Throws NotUnderstood for a file of no known kind.
std::unique_ptr<Dump> open_dump(const std::filesystem::path& path, const ReadOptions& options);

// Files with these names may hold anything: a program's settings, or any protobuf message.
bool is_named_like_json(const std::filesystem::path& path);
bool is_named_like_protobuf(const std::filesystem::path& path);
// Such a file is meant to be a table, which other text need not be.
bool is_named_like_csv(const std::filesystem::path& path);

// Any file, whatever it holds, as one tensor of bytes.
std::unique_ptr<Dump> open_bytes(const std::filesystem::path& path);

}  // namespace repro::dumps
