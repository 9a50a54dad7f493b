#include "src/check/run/run_outputs.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "src/check/diff/folders.hpp"
#include "src/check/diff/names.hpp"
#include "src/dumps/faults.hpp"

namespace repro::check {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::int64_t kSecondNs = 1'000'000'000;

std::vector<fs::path> files_at(const fs::path& path) {
  if (fs::is_regular_file(path)) return {path};
  std::vector<fs::path> files;
  if (!fs::is_directory(path)) return files;
  for (const std::string& name : list_files(path)) {
    std::error_code broken_link;
    if (fs::is_regular_file(path / name, broken_link)) files.push_back(path / name);
  }
  return files;
}

// File times advance in ticks, and a quick run could write within the tick of the run before.
void wait_for_tick_after(std::int64_t modified_ns) {
  const std::chrono::nanoseconds tick = modified_ns % kSecondNs == 0 ? 2000ms : 20ms;
  const auto age =
      std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(modified_ns);
  std::this_thread::sleep_for(std::min(tick, tick - age));
}

// The library's own stop at about a thousand levels, or hold a descriptor for each.
void make_folders(const std::string& folder) {
  if (fs::exists(folder)) return;
  make_folders(folder.substr(0, folder.rfind('/')));
  fs::create_directory(folder);
}

void remove_tree(const std::string& path) {
  if (fs::is_directory(fs::symlink_status(path))) {
    std::vector<std::string> entries;
    for (const fs::directory_entry& entry : fs::directory_iterator(path)) entries.push_back(entry.path());
    for (const std::string& entry : entries) remove_tree(entry);
  }
  fs::remove(path);
}

}  // namespace

KeptOutputs::KeptOutputs() {
  std::error_code error;
  const fs::path parent = fs::temp_directory_path(error);
  if (error) throw std::system_error(error, "cannot use the temporary folder; set TMPDIR to another place");
  std::string pattern = fs::absolute(parent) / "repro-check-run-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr)
    throw std::system_error(errno, std::generic_category(), "cannot make " + pattern);
  root_ = pattern;
}

fs::path KeptOutputs::folder_for(std::size_t run) const {
  fs::path folder = root_ / fmt::format("run-{}", run + 1);
  fs::create_directory(folder);
  return folder;
}

bool KeptOutputs::holds_data() const {
  return std::ranges::any_of(files_at(root_), [](const fs::path& file) { return !fs::is_empty(file); });
}

void KeptOutputs::discard() const { remove_tree(root_); }

WatchedOutput::WatchedOutput(fs::path path, std::vector<std::string> ignored)
    : path_(std::move(path)), ignored_(std::move(ignored)), before_(stamp_files()) {
  std::int64_t newest_ns = 0;
  for (const auto& [file, stamp] : before_) newest_ns = std::max(newest_ns, stamp.modified_ns);
  wait_for_tick_after(newest_ns);
}

WatchedOutput::Stamps WatchedOutput::stamp_files() const {
  Stamps stamps;
  for (const fs::path& file : files_at(path_)) {
    if (file != path_ && matches_any(ignored_, file.lexically_relative(path_))) continue;
    struct stat status = {};
    if (stat(file.c_str(), &status) != 0)
      throw std::system_error(errno, std::generic_category(), file.string());
    stamps[file] = {status.st_ino, status.st_mtim.tv_sec * kSecondNs + status.st_mtim.tv_nsec};
  }
  return stamps;
}

fs::path WatchedOutput::copy_into(const fs::path& folder) const {
  if (!fs::exists(path_)) dumps::refuse("did not write {}", path_.string());
  if (fs::is_other(path_)) dumps::refuse("left {}, which is no file or folder", path_.string());
  const bool is_folder = fs::is_directory(path_);
  if (is_folder && *fs::relative(folder, path_).begin() != "..") {
    dumps::refuse("wrote to {}, which holds the temporary folder; set TMPDIR to another place",
                  path_.string());
  }
  const Stamps after = stamp_files();
  for (const auto& [file, stamp] : after) {
    if (const auto old = before_.find(file); old == before_.end() || old->second != stamp) continue;
    dumps::refuse("did not write {}, which is stale: it was there before the run{}", file.string(),
                  is_folder ? ". Remove it, or pass --ignore with its path in the folder" : "");
  }
  fs::path copy = is_folder ? folder : folder / path_.filename();
  for (const auto& [file, stamp] : after) {
    const fs::path target = is_folder ? copy / file.lexically_relative(path_) : copy;
    make_folders(target.parent_path());
    fs::copy_file(file, target);
  }
  return copy;
}

void require_content(const fs::path& path) {
  const auto has_content = [](const fs::path& file) {
    char first = 0;
    return static_cast<bool>(std::ifstream(file, std::ios::binary) >> first);
  };
  if (std::ranges::none_of(files_at(path), has_content))
    throw std::runtime_error("left an empty output, which proves nothing");
}

}  // namespace repro::check
