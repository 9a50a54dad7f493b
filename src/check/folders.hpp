// The files under a folder. They are named by their paths within it.
#pragma once

#include "src/dumps/dump.hpp"

namespace repro::check {

// To any depth, in no order. It follows links, but not back into a folder that it is in: such a link is
// listed like a file.
std::vector<std::string> list_files(const std::filesystem::path& folder);

struct DumpFile {
  std::string path;
  std::string key;  // the path without its extension, unless another dump then has the same key
};

struct FolderContents {
  std::vector<DumpFile> dumps;  // in natural order of their keys
  std::vector<std::string> others;
};

// Leaves out the files whose paths match `ignored`.
FolderContents find_dumps(const std::filesystem::path& folder, const dumps::ReadOptions& options,
                          const std::vector<std::string>& ignored);

}  // namespace repro::check
