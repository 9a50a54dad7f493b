// The tensors in a file, or in all the dumps under a folder.
#pragma once

#include <functional>
#include <map>
#include <stdexcept>

#include "src/check/folders.hpp"
#include "src/check/names.hpp"

namespace repro::check {

// Shell patterns, each tried on a tensor's whole name, its name within its file, and its file's path within
// the folder. The nameless tensor of a file that was given directly always passes.
struct NameFilter {
  std::vector<std::string> only;  // if empty, all
  std::vector<std::string> ignore;
};

struct StoredTensor {
  // In a folder, its name is `file_key`, then a colon and its name within the file if it has one.
  compare::TensorInfo info;
  std::string file_key;  // as in DumpFile; empty if the file was given directly
  bool alone_in_file = false;
  std::size_t file = 0;
  std::size_t index_in_file = 0;
  std::string file_path = {};  // within the folder; a manifest does not keep it
};

bool selects(const NameFilter& filter, const StoredTensor& tensor);

// Whether a file in a folder that could not be opened may be skipped.
using Excuse = std::function<bool(const DumpFile& file, const std::runtime_error& fault)>;

class Shards;

// Reads every header when it is made, and keeps one file open at a time. Errors are std::runtime_error.
class TensorSet {
 public:
  TensorSet(const std::filesystem::path& path, const dumps::ReadOptions& options, const NameFilter& filter,
            const Excuse& excuse = nullptr);
  explicit TensorSet(std::shared_ptr<Shards> joined);
  // Those of these files in a folder that exist, each as a tensor of u8 with that name. The empty name stands
  // for `path` itself.
  static TensorSet of_bytes(const std::filesystem::path& path, const std::vector<std::string>& names);

  // The stream keeps its file open, and may outlive the set.
  [[nodiscard]] std::unique_ptr<compare::ElementStream> read(const StoredTensor& tensor);

  // Files in natural order, and each file's tensors in recorded order, or else natural. Names are unique.
  std::vector<StoredTensor> tensors;
  std::size_t filtered_out = 0;
  bool order_is_recorded = false;  // in some file
  bool has_text = false;
  std::vector<std::string> notes;          // the readers', each once, after the name of a file that gave it
  std::vector<std::string> skipped_files;  // not dumps, by their paths within the folder
  std::map<std::string, std::string> remarks;  // the tables' TextWords::remarks, by those paths
  std::shared_ptr<Shards> shards;              // if it was joined from them

 private:
  TensorSet() = default;

  std::shared_ptr<dumps::Dump> open(std::size_t file);
  // The last of `files_`. Null if it is excused.
  std::shared_ptr<dumps::Dump> open_found(const DumpFile& file, const Excuse& excuse);

  std::function<std::unique_ptr<dumps::Dump>(const std::filesystem::path&)> opener_;
  std::vector<std::filesystem::path> files_;
  std::shared_ptr<dumps::Dump> open_dump_;
  std::size_t open_file_ = 0;
};

}  // namespace repro::check
