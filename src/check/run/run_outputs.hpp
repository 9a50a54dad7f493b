// Makes sure that a run wrote its output, and keeps a copy before the next run writes over it. The user's own
// files are only ever read.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "src/check/diff/diff.hpp"

namespace repro::check {

// A new temporary folder for the copies.
class KeptOutputs {
 public:
  KeptOutputs();

  // Makes a folder for this run, counted from 0.
  [[nodiscard]] std::filesystem::path folder_for(std::size_t run) const;
  [[nodiscard]] const std::filesystem::path& root() const { return root_; }
  [[nodiscard]] bool holds_data() const;
  void discard() const;

 private:
  std::filesystem::path root_;
};

// A file or folder that a run is about to write.
class WatchedOutput {
 public:
  // Files in a folder that match `ignored` may be stale, and are not copied.
  WatchedOutput(std::filesystem::path path, std::vector<std::string> ignored);

  // Returns the copy. Throws std::runtime_error if the output is missing, or any of it is stale.
  [[nodiscard]] std::filesystem::path copy_into(const std::filesystem::path& folder) const;

 private:
  // Not the time of the last change, which chmod or a new link would move without a write.
  struct Stamp {
    std::uint64_t inode;
    std::int64_t modified_ns;
    bool operator==(const Stamp&) const = default;
  };
  using Stamps = std::map<std::filesystem::path, Stamp>;

  [[nodiscard]] Stamps stamp_files() const;

  std::filesystem::path path_;
  std::vector<std::string> ignored_;
  Stamps before_;
};

// Throws std::runtime_error if the file, or every file in the folder, holds nothing but white space.
void require_content(const std::filesystem::path& path);

// Compares the outputs: as tensors if they hold any, and otherwise as bytes. Prints the report, and returns
// the exit status: 0 or 1.
int report_outputs(const std::vector<LabelledPath>& outputs, const DiffOptions& options);

}  // namespace repro::check
