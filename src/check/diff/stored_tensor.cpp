#include "src/check/diff/stored_tensor.hpp"

#include <algorithm>
#include <filesystem>

#include "src/check/diff/names.hpp"

namespace repro::check {
namespace {

// "choices[].text" has "choices" and "text".
void add_keys(std::string_view path, std::vector<std::string>& names) {
  while (!path.empty()) {
    const std::size_t end = std::min(path.find_first_of(".[]"), path.size());
    names.emplace_back(path.substr(0, end));
    path.remove_prefix(std::min(end + 1, path.size()));
  }
}

}  // namespace

std::string StoredTensor::name_in_file() const {
  return info.name.substr(std::min(file_key.empty() ? 0 : file_key.size() + 1, info.name.size()));
}

bool StoredTensor::is_content() const {
  return !is_aside() && !is_table_without_rows && std::ranges::count(info.shape, 0) == 0;
}

std::string name_in_run(const std::string& file_key, const std::string& name_in_file) {
  return file_key + (file_key.empty() || name_in_file.empty() ? "" : ":") + name_in_file;
}

bool selects(const NameFilter& filter, const StoredTensor& tensor) {
  if (tensor.info.name.empty() || (filter.only.empty() && filter.ignore.empty())) return true;
  std::vector<std::string> names{tensor.info.name, tensor.name_in_file(), tensor.file_path};
  if (tensor.info.role == compare::Role::value) add_keys(tensor.name_in_file(), names);
  const auto matched_by = [&names](const std::vector<std::string>& patterns) {
    return std::ranges::any_of(
        names, [&](const auto& each) { return !each.empty() && matches_any(patterns, each); });
  };
  if (matched_by(filter.ignore)) return false;
  // Whatever chose a dump still chooses it if it has to be compared as bytes.
  if (tensor.info.role == compare::Role::file)
    names.push_back(std::filesystem::path(tensor.file_key).replace_extension());
  return filter.only.empty() || tensor.is_aside() || matched_by(filter.only);
}

}  // namespace repro::check
