#include "src/check/tensor_set.hpp"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <stdexcept>
#include <unordered_set>

#include "src/check/read_ahead.hpp"
#include "src/check/shards.hpp"
#include "src/compare/describe.hpp"

namespace repro::check {
namespace {

namespace fs = std::filesystem;

// Errors name files, and a name met in a folder can hold anything.
template <class Work>
auto with_printable_errors(const Work& work) {
  try {
    return work();
  } catch (const fs::filesystem_error& error) {
    throw std::runtime_error(compare::printable(
        fmt::format("cannot read {}: {}", error.path1().string(), error.code().message())));
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(compare::printable(error.what()));
  }
}

class OwningStream final : public compare::ElementStream {
 public:
  OwningStream(std::shared_ptr<dumps::Dump> dump, std::size_t tensor)
      : dump_(std::move(dump)), stream_(dump_->read(tensor)) {}

  std::span<const std::byte> next() override {
    return with_printable_errors([this] { return stream_->next(); });
  }

 private:
  std::shared_ptr<dumps::Dump> dump_;
  std::unique_ptr<compare::ElementStream> stream_;
};

// It follows links, but not back into a folder that it is in: such a link is listed like a file.
void list_files(const fs::path& folder, const std::string& prefix, std::vector<fs::path>& enclosing,
                std::vector<std::string>& files) {
  enclosing.push_back(fs::canonical(folder));
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = prefix + entry.path().filename().string();
    if (entry.is_directory() && std::ranges::count(enclosing, fs::canonical(entry)) == 0) {
      list_files(entry, name + '/', enclosing, files);
    } else {
      files.push_back(name);
    }
  }
  enclosing.pop_back();
}

struct FoundFile {
  std::string path;  // within the folder
  std::string key;
};

std::vector<FoundFile> find_dumps(const fs::path& folder, const dumps::ReadOptions& options,
                                  const NameFilter& filter, std::vector<std::string>& skipped) {
  std::vector<fs::path> enclosing;
  std::vector<std::string> paths;
  list_files(folder, "", enclosing, paths);
  std::vector<FoundFile> found;
  std::map<std::string, int> uses;
  for (const std::string& path : paths) {
    if (matches_any(filter.ignore, path)) continue;
    if (dumps::looks_like_dump(folder / path, options)) {
      found.push_back({path, fs::path(path).replace_extension().string()});
      ++uses[found.back().key];
    } else {
      skipped.push_back(path);
    }
  }
  for (FoundFile& file : found) {
    if (uses[file.key] > 1) file.key = file.path;
  }
  std::ranges::sort(found, natural_less, &FoundFile::key);
  std::ranges::sort(skipped, natural_less);
  return found;
}

std::vector<std::size_t> order_of(const dumps::Dump& dump) {
  std::vector<std::size_t> order(dump.tensors.size());
  std::iota(order.begin(), order.end(), 0);
  if (!dump.order_is_recorded) {
    std::ranges::sort(order, natural_less,
                      [&](std::size_t i) { return std::string_view(dump.tensors[i].name); });
  }
  return order;
}

// A note that many files give is kept once.
class NoteCollector {
 public:
  void add(const std::string& file, const std::string& note) {
    const auto [place, is_new] = places_.try_emplace(note, notes_.size());
    if (is_new) notes_.push_back({note, file});
    ++notes_[place->second].files;
  }

  [[nodiscard]] std::vector<std::string> lines() const {
    std::vector<std::string> lines;
    for (const auto& [note, file, files] : notes_) {
      const std::string others = files > 1 ? " and " + compare::count_text(files - 1, "other file") : "";
      lines.push_back(file.empty() ? note : fmt::format("{}{}: {}", file, others, note));
    }
    return lines;
  }

 private:
  struct Note {
    std::string text;
    std::string first_file;
    std::size_t files = 0;
  };

  std::vector<Note> notes_;
  std::map<std::string, std::size_t> places_;
};

}  // namespace

bool selects(const NameFilter& filter, const StoredTensor& tensor) {
  const std::string& name = tensor.info.name;
  const std::array names{
      name, name.substr(std::min(tensor.file_key.empty() ? 0 : tensor.file_key.size() + 1, name.size())),
      tensor.file_path};
  const auto matched_by = [&names](const std::vector<std::string>& patterns) {
    return std::ranges::any_of(
        names, [&](const auto& each) { return !each.empty() && matches_any(patterns, each); });
  };
  return name.empty() || ((filter.only.empty() || matched_by(filter.only)) && !matched_by(filter.ignore));
}

TensorSet::TensorSet(const fs::path& path, const dumps::ReadOptions& options, const NameFilter& filter)
    : options_(options) {
  with_printable_errors([&] {
    const bool is_folder = fs::is_directory(path);
    NoteCollector collector;
    std::unordered_set<std::string> names;
    for (const FoundFile& file :
         is_folder ? find_dumps(path, options, filter, skipped_files) : std::vector<FoundFile>(1)) {
      files_.push_back(is_folder ? path / file.path : path);
      const std::shared_ptr<dumps::Dump> dump = open(files_.size() - 1);
      const std::size_t tensors_before = tensors.size();
      for (const std::size_t index : order_of(*dump)) {
        StoredTensor tensor{dump->tensors[index], file.key, dump->tensors.size() == 1,
                            files_.size() - 1,    index,    file.path};
        const std::string& own_name = dump->tensors[index].name;
        if (is_folder) tensor.info.name = own_name.empty() ? file.key : file.key + ':' + own_name;
        if (!selects(filter, tensor)) {
          ++filtered_out;
        } else if (names.insert(tensor.info.name).second) {
          tensors.push_back(std::move(tensor));
        } else {
          throw std::runtime_error(
              fmt::format("{} has two tensors named \"{}\"", path.string(), tensor.info.name));
        }
      }
      if (tensors.size() == tensors_before && !dump->tensors.empty()) continue;
      order_is_recorded |= dump->order_is_recorded && dump->tensors.size() > 1;
      has_text |= dump->is_text;
      for (const std::string& note : dump->notes) collector.add(file.path, note);
    }
    notes = collector.lines();
  });
}

TensorSet::TensorSet(std::shared_ptr<Shards> joined)
    : tensors(joined->tensors()), notes{joined->note()}, shards(std::move(joined)) {
  const auto add_new = [](std::vector<std::string>& all, const std::vector<std::string>& more) {
    for (const std::string& text : more) {
      if (std::ranges::find(all, text) == all.end()) all.push_back(text);
    }
  };
  for (const TensorSet& shard : shards->sets()) {
    filtered_out = std::max(filtered_out, shard.filtered_out);
    order_is_recorded |= shard.order_is_recorded;
    has_text |= shard.has_text;
    add_new(notes, shard.notes);
    add_new(skipped_files, shard.skipped_files);
  }
}

std::shared_ptr<dumps::Dump> TensorSet::open(std::size_t file) {
  if (!open_dump_ || open_file_ != file) {
    open_dump_.reset();
    open_dump_ = dumps::open_dump(files_[file], options_);
    open_file_ = file;
  }
  return open_dump_;
}

std::unique_ptr<compare::ElementStream> TensorSet::read(const StoredTensor& tensor) {
  if (shards) return shards->read(tensor);
  return with_printable_errors([&] {
    const std::shared_ptr<dumps::Dump> dump = open(tensor.file);
    const std::size_t index = tensor.index_in_file;
    if (index >= dump->tensors.size() || dump->tensors[index].type != tensor.info.type ||
        dump->tensors[index].shape != tensor.info.shape) {
      throw std::runtime_error(files_[tensor.file].string() + " changed while it was being read");
    }
    return read_ahead(std::make_unique<OwningStream>(dump, index), tensor.info);
  });
}

bool natural_less(std::string_view a, std::string_view b) {
  // A number orders by its length and then its digits, and stands among other characters where 0 does.
  const auto take_token = [](std::string_view& text) {
    const std::size_t digits = std::min(text.size(), text.find_first_not_of("0123456789"));
    const auto first = static_cast<unsigned char>(digits > 0 ? '0' : text[0]);
    std::string_view number = text.substr(0, digits);
    number.remove_prefix(std::min(digits, number.find_first_not_of('0')));
    text.remove_prefix(std::max<std::size_t>(digits, 1));
    return std::tuple(first, number.size(), number);
  };
  std::string_view a_rest = a;
  std::string_view b_rest = b;
  while (!a_rest.empty() && !b_rest.empty()) {
    if (const auto order = take_token(a_rest) <=> take_token(b_rest); std::is_neq(order))
      return std::is_lt(order);
  }
  return a_rest.empty() && b_rest.empty() ? a < b : a_rest.empty();
}

bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&name](const std::string& pattern) {
    return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

}  // namespace repro::check
