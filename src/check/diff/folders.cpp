#include "src/check/diff/folders.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <set>

#include "src/check/diff/names.hpp"
#include "src/dumps/checkpoint_index.hpp"
#include "src/dumps/faults.hpp"

namespace repro::check {
namespace {

namespace fs = std::filesystem;

class FolderWalk {
 public:
  std::vector<std::string> files;

  // False if the walk is already within that folder.
  bool enter(const std::string& folder, const std::string& prefix) {
    struct stat status = {};
    if (stat(folder.c_str(), &status) != 0)
      throw fs::filesystem_error("", folder, {errno, std::generic_category()});
    const auto [place, is_new] = enclosing_.emplace(status.st_dev, status.st_ino);
    if (!is_new) return false;
    // The folder is closed before the next is opened, so depth takes no descriptors.
    std::vector<std::string> folders;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      // Links can make a small tree endless in effect.
      if (++entries_ > kMaxEntries)
        dumps::refuse("a folder holds more than {} entries, which is the limit", kMaxEntries);
      std::error_code broken_link;
      const std::string name = entry.path().filename();
      entry.is_directory(broken_link) ? folders.push_back(name) : files.push_back(prefix + name);
    }
    for (const std::string& name : folders) {
      if (!enter(fmt::format("{}/{}", folder, name), prefix + name + '/')) files.push_back(prefix + name);
    }
    enclosing_.erase(place);
    return true;
  }

 private:
  static constexpr std::size_t kMaxEntries = 2'000'000;

  std::set<std::pair<dev_t, ino_t>> enclosing_;
  std::size_t entries_ = 0;
};

std::string without_extension(const std::string& path) { return fs::path(path).replace_extension(); }

// model.safetensors.index.json takes the place of its shards, and the key of model.safetensors.
void gather_checkpoints(const fs::path& folder, FolderContents& found) {
  const std::set<std::string> ignored(found.ignored.begin(), found.ignored.end());
  std::set<std::string> gathered;
  for (FoundFile& file : found.files) {
    if (!file.path.ends_with("index.json")) continue;
    const std::optional<dumps::CheckpointIndex> index = dumps::read_checkpoint_index(folder / file.path);
    if (!index) continue;
    std::vector<std::string> shards;
    for (const auto& shard : *index) shards.push_back(fs::path(file.path).replace_filename(shard.first));
    file.is_dump =
        std::ranges::none_of(shards, [&](const std::string& shard) { return ignored.contains(shard); });
    if (!file.is_dump) continue;
    gathered.insert(shards.begin(), shards.end());
    gathered.erase(file.path);
    file.key = without_extension(without_extension(without_extension(file.path)));
  }
  std::erase_if(found.files, [&](const FoundFile& file) { return gathered.contains(file.path); });
}

}  // namespace

std::vector<std::string> list_files(const fs::path& folder) {
  FolderWalk walk;
  walk.enter(folder, "");
  return std::move(walk.files);
}

FolderContents find_files(const fs::path& folder, const dumps::ReadOptions& options,
                          const std::vector<std::string>& ignored) {
  FolderContents found;
  for (const std::string& name : list_files(folder)) {
    const fs::path path = folder / name;
    std::error_code broken_link;
    if (matches_any(ignored, name)) {
      found.ignored.push_back(name);
    } else if (dumps::looks_like_dump(path, options)) {
      found.files.push_back({name, dumps::is_named_like_json(path) ? name : without_extension(name)});
    } else if (const fs::file_status status = fs::status(path, broken_link);
               is_other(status) || is_directory(status)) {
      found.without_content.push_back(name);
    } else {
      found.files.push_back({name, name, false});
    }
  }
  if (!options.as_manifest_v1) gather_checkpoints(folder, found);
  std::map<std::string_view, int> uses;
  for (const FoundFile& file : found.files) uses[file.key] += file.is_dump || !options.as_manifest_v1 ? 1 : 0;
  std::vector<FoundFile*> clashing;
  for (FoundFile& file : found.files) {
    if (uses[file.key] > 1) clashing.push_back(&file);
  }
  for (FoundFile* file : clashing) file->key = file->path;
  std::ranges::sort(found.files, natural_less, &FoundFile::key);
  std::ranges::sort(found.ignored, natural_less);
  std::ranges::sort(found.without_content, natural_less);
  return found;
}

}  // namespace repro::check
