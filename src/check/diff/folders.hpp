// The files under a folder. They are named by their paths within it.
#pragma once

#include "src/dumps/dump.hpp"

namespace repro::check {

// To any depth, in no order. It follows links, but not back into a folder that it is in: such a link is
// listed like a file.
std::vector<std::string> list_files(const std::filesystem::path& folder);

struct FoundFile {
  std::string path;
  // What its tensors' names start with: a dump's path without its extension, so that formats match each
  // other. It is the whole path for JSON, for other files, and where two files would share a key.
  std::string key;
  bool is_dump = true;
};

struct FolderContents {
  // In natural order of their keys. A checkpoint's index stands for its shards.
  std::vector<FoundFile> files;
  std::vector<std::string> ignored;
  std::vector<std::string> without_content;  // pipes, devices and links to an enclosing folder
};

FolderContents find_files(const std::filesystem::path& folder, const dumps::ReadOptions& options,
                          const std::vector<std::string>& ignored);

}  // namespace repro::check
