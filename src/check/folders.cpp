#include "src/check/folders.hpp"

#include <algorithm>
#include <map>

#include "src/check/names.hpp"

namespace repro::check {
namespace {

namespace fs = std::filesystem;

void add_files(const fs::path& folder, const std::string& prefix, std::vector<fs::path>& enclosing,
               std::vector<std::string>& files) {
  enclosing.push_back(fs::canonical(folder));
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = prefix + entry.path().filename().string();
    std::error_code broken_link;
    if (entry.is_directory(broken_link) && std::ranges::count(enclosing, fs::canonical(entry)) == 0) {
      add_files(entry, name + '/', enclosing, files);
    } else {
      files.push_back(name);
    }
  }
  enclosing.pop_back();
}

}  // namespace

std::vector<std::string> list_files(const fs::path& folder) {
  std::vector<fs::path> enclosing;
  std::vector<std::string> files;
  add_files(folder, "", enclosing, files);
  return files;
}

FolderContents find_dumps(const fs::path& folder, const dumps::ReadOptions& options,
                          const std::vector<std::string>& ignored) {
  FolderContents found;
  std::map<std::string, int> uses;
  for (const std::string& path : list_files(folder)) {
    if (matches_any(ignored, path)) continue;
    if (dumps::looks_like_dump(folder / path, options)) {
      found.dumps.push_back({path, fs::path(path).replace_extension().string()});
      ++uses[found.dumps.back().key];
    } else {
      found.others.push_back(path);
    }
  }
  for (DumpFile& file : found.dumps) {
    if (uses[file.key] > 1) file.key = file.path;
  }
  std::ranges::sort(found.dumps, natural_less, &DumpFile::key);
  return found;
}

}  // namespace repro::check
