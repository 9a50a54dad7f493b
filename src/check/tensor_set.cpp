#include "src/check/tensor_set.hpp"

#include <fmt/format.h>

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

TensorSet::TensorSet(const fs::path& path, const dumps::ReadOptions& options, const NameFilter& filter,
                     const Excuse& excuse)
    : opener_([options](const fs::path& file) { return dumps::open_dump(file, options); }) {
  with_printable_errors([&] {
    const bool is_folder = fs::is_directory(path);
    const FolderContents found =
        is_folder ? find_dumps(path, options, filter.ignore) : FolderContents{{DumpFile()}, {}};
    skipped_files = found.others;
    NoteCollector collector;
    std::unordered_set<std::string> names;
    for (const DumpFile& file : found.dumps) {
      files_.push_back(is_folder ? path / file.path : path);
      const std::shared_ptr<dumps::Dump> dump = is_folder ? open_found(file, excuse) : open(0);
      if (!dump) continue;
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
      if (dump->is_text) remarks[file.path] = dump->words.remarks;
      for (const std::string& note : dump->notes) collector.add(file.path, note);
    }
    notes = collector.lines();
    std::ranges::sort(skipped_files, natural_less);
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

TensorSet TensorSet::of_bytes(const fs::path& path, const std::vector<std::string>& names) {
  TensorSet set;
  set.opener_ = dumps::open_bytes;
  for (const std::string& name : names) {
    const fs::path file = name.empty() ? path : path / name;
    if (!fs::is_regular_file(file)) continue;
    const std::size_t index = set.files_.size();
    set.files_.push_back(file);
    compare::TensorInfo info = with_printable_errors([&] { return set.open(index)->tensors.front(); });
    info.name = name;
    set.tensors.push_back({.info = info, .file_key = "", .file = index});
  }
  return set;
}

std::shared_ptr<dumps::Dump> TensorSet::open_found(const DumpFile& file, const Excuse& excuse) {
  try {
    return open(files_.size() - 1);
  } catch (const std::runtime_error& fault) {
    if (excuse && excuse(file, fault)) {
      skipped_files.push_back(file.path);
      return nullptr;
    }
    throw std::runtime_error(
        fmt::format("{}. To leave the file out, pass --ignore with its path in the folder", fault.what()));
  }
}

std::shared_ptr<dumps::Dump> TensorSet::open(std::size_t file) {
  if (!open_dump_ || open_file_ != file) {
    open_dump_.reset();
    open_dump_ = opener_(files_[file]);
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

}  // namespace repro::check
