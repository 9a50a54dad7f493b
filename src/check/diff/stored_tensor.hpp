// A tensor of a run, and the filters that choose among them.
#pragma once

#include "src/compare/tensor.hpp"

namespace repro::check {

struct StoredTensor {
  // In a folder, its name is `file_key`, then a colon and its name within the file if it has one.
  compare::TensorInfo info;
  std::string file_key;        // as in FoundFile; empty if the file was given directly
  bool alone_in_file = false;  // as its only array, or as all that it holds
  std::size_t file = 0;
  std::size_t index_in_file = 0;
  std::string file_path = {};  // within the folder; a manifest does not keep it
  // Of a table: its header and remarks. They are matched by their table, whatever its name.
  std::vector<StoredTensor> asides = {};
  std::string header = {};  // of the aside that is the header: its text
  // No file holds it, and it reads as zeros. It stands for a dump with no tensors, or a shard's lack of
  // digits.
  bool is_stand_in = false;
  bool is_table_without_rows = false;  // whose bytes are compared

  [[nodiscard]] std::string name_in_file() const;
  [[nodiscard]] bool is_aside() const {
    return info.role == compare::Role::header || info.role == compare::Role::remark;
  }
  // Whether a match of this alone would prove anything.
  [[nodiscard]] bool is_content() const;
};

std::string name_in_run(const std::string& file_key, const std::string& name_in_file);

// Shell patterns, each tried on a tensor's whole name, its name within its file, and its file's path within
// the folder; and on each key that leads to a value. The nameless tensor of a file that was given directly
// always passes.
struct NameFilter {
  std::vector<std::string> only;  // if empty, all
  std::vector<std::string> ignore;
};

// An aside goes with its table, unless it is ignored.
bool selects(const NameFilter& filter, const StoredTensor& tensor);

}  // namespace repro::check
