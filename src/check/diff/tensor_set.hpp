// All that a file or a folder holds, as tensors.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "src/check/diff/folders.hpp"
#include "src/check/diff/names.hpp"
#include "src/check/diff/stored_tensor.hpp"

namespace repro::check {

// Files are named by their paths within the folder. The empty path is a file that was given directly.
struct FileRules {
  // For a program's output, which need not be what its name suggests.
  bool any_text_may_be_a_log = false;
  // For a manifest: with no other run at hand, a table whose rows cannot be read is taken for damaged.
  bool refuses_bad_rows = false;
  std::set<std::string> as_bytes = {};
  // Whether a file in a folder that cannot be read may be left out.
  std::function<bool(const FoundFile&)> excuse = nullptr;
};

// A file that a reader tried, and left to be compared as bytes.
struct UnreadFile {
  FoundFile file;
  std::string fault;
  // It is meant to be a table. Equal bytes settle it, but other bytes could still be equal numbers.
  bool must_be_identical = false;
};

enum class Aspect : std::uint8_t { elements, written_as };

class Shards;

// Reads every header when it is made, and keeps one file open at a time. Errors are std::runtime_error.
class TensorSet {
 public:
  TensorSet(const std::filesystem::path& path, dumps::ReadOptions options, const NameFilter& filter,
            const FileRules& rules = {});
  explicit TensorSet(std::shared_ptr<Shards> joined);

  // The stream keeps its file open, and must not outlive `tensor`. Only that of `written_as` can be null.
  [[nodiscard]] std::unique_ptr<compare::ElementStream> read(const StoredTensor& tensor,
                                                             Aspect aspect = Aspect::elements);
  // From now on, column i of the table is what was its column `order[i]`.
  void order_columns(const StoredTensor& table, const std::vector<std::size_t>& order);

  // Files in natural order, and each file's tensors in recorded order, or else natural. Names are unique.
  std::vector<StoredTensor> tensors;
  std::size_t filtered_out = 0;
  std::size_t arrays_filtered_out = 0;
  bool order_is_recorded = false;  // in some file
  bool has_text = false;
  bool reads_ahead = true;
  std::vector<std::string> notes;          // the readers', each once, after the name of a file that gave it
  std::vector<std::string> skipped_files;  // as they have no content
  std::vector<UnreadFile> unread_files;
  std::vector<std::string> uncovered;  // what a manifest of version 1 has no place for, if it is read as one
  std::map<std::string, dumps::TextWords> words;  // of the tables, by their paths
  std::shared_ptr<Shards> shards;                 // if it was joined from them

 private:
  struct File {
    std::filesystem::path path;
    bool as_bytes = false;
    bool takes_options = true;
    bool is_table_without_rows = false;
    std::vector<std::size_t> column_order = {};
    std::optional<dumps::InputFile::Version> version = std::nullopt;
  };

  std::shared_ptr<dumps::Dump> open(std::size_t file);
  // The last of `files_`. Null if it is excused.
  std::shared_ptr<dumps::Dump> open_found(const FoundFile& file, const FileRules& rules);
  // Returns whether the filter let any through.
  bool add_tensors(const dumps::Dump& dump, const FoundFile& file, const NameFilter& filter);

  dumps::ReadOptions options_;
  std::vector<File> files_;
  std::shared_ptr<dumps::Dump> open_dump_;
  std::size_t open_file_ = 0;
};

}  // namespace repro::check
