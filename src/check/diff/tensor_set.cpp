#include "src/check/diff/tensor_set.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <numeric>
#include <stdexcept>
#include <unordered_set>
#include <utility>

#include "src/check/diff/read_ahead.hpp"
#include "src/check/diff/shards.hpp"
#include "src/compare/describe.hpp"
#include "src/compare/streams.hpp"
#include "src/dumps/checkpoint_index.hpp"
#include "src/dumps/sizes.hpp"
#include "src/dumps/text/text.hpp"

namespace repro::check {
namespace {

namespace fs = std::filesystem;

std::vector<std::size_t> order_of(const dumps::Dump& dump) {
  std::vector<std::size_t> order(dump.tensors.size());
  std::iota(order.begin(), order.end(), 0);
  if (!dump.order_is_recorded && !dump.is_text) {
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

// Damage is an error. But a file that was never meant for us is compared as bytes.
bool may_be_bytes(const std::runtime_error& fault, const fs::path& path, bool is_in_folder,
                  const FileRules& rules) {
  using Kind = dumps::BadTable::Kind;
  if (const auto* table = dynamic_cast<const dumps::BadTable*>(&fault)) {
    return rules.any_text_may_be_a_log || table->kind == Kind::no_numbers ||
           (!dumps::is_named_like_csv(path) &&
            (table->kind == Kind::malformed || table->kind == Kind::one_line ||
             (table->kind == Kind::empty && is_in_folder)));
  }
  if (dynamic_cast<const dumps::NotUnderstood*>(&fault) != nullptr) return true;
  if (dumps::is_named_like_json(path) || dumps::is_named_like_protobuf(path))
    return (is_in_folder || rules.any_text_may_be_a_log) && !dumps::read_checkpoint_index(path);
  return rules.any_text_may_be_a_log && !dumps::looks_like_dump(path, {});
}

std::unique_ptr<compare::ElementStream> zeros(std::uint64_t bytes) {
  return compare::stream_of([bytes]() mutable {
    static constexpr std::array<std::byte, 4096> kZeros{};
    const std::span<const std::byte> piece(kZeros.data(), std::min<std::uint64_t>(bytes, kZeros.size()));
    bytes -= piece.size();
    return piece;
  });
}

// The fault's message, less the file's name.
std::string cause_in(const std::string& message, const fs::path& path) {
  const std::size_t name = message.find(path.native());
  const std::size_t colon =
      name == std::string::npos ? name : message.find(": ", name + path.native().size());
  return colon == std::string::npos ? message : message.substr(colon + 2);
}

}  // namespace

TensorSet::TensorSet(const fs::path& path, dumps::ReadOptions options, const NameFilter& filter,
                     const FileRules& rules) try
    : options_(std::move(options)) {
  const bool is_folder = fs::is_directory(path);
  FolderContents found =
      is_folder ? find_files(path, options_, filter.ignore) : FolderContents{{FoundFile()}, {}, {}};
  skipped_files = found.without_content;
  NoteCollector collector;
  for (const std::string& file : found.ignored) collector.add(file, "left out by --ignore");
  for (FoundFile& file : found.files) {
    if (!file.is_dump && options_.as_manifest_v1) {
      uncovered.push_back(file.path);
      continue;
    }
    files_.push_back(
        {is_folder ? path / file.path : path, !file.is_dump || rules.as_bytes.contains(file.path)});
    // In a folder, JSON matches only JSON, so a type for raw binary would just round its numbers.
    files_.back().takes_options = options_.as_manifest_v1 || !dumps::is_named_like_json(file.path);
    const std::shared_ptr<dumps::Dump> dump = open_found(file, rules);
    if (files_.back().as_bytes) file.key = file.path;
    if (!dump || (!add_tensors(*dump, file, filter) && !dump->tensors.empty())) continue;
    order_is_recorded |= dump->order_is_recorded && dump->tensors.size() > 1 && !(is_folder && dump->is_text);
    has_text |= dump->is_text;
    if (dump->is_text) words[file.path] = dump->words;
    for (const std::string& note : dump->notes) collector.add(file.path, note);
    if (!files_.back().as_bytes) continue;
    const bool was_tried = !unread_files.empty() && unread_files.back().file.path == file.path;
    collector.add(file.path,
                  "compared as bytes" +
                      (was_tried ? ": " + cause_in(unread_files.back().fault, files_.back().path) : ""));
  }
  notes = collector.lines();
  std::unordered_set<std::string_view> names;
  for (const StoredTensor& tensor : tensors) {
    if (!names.insert(tensor.info.name).second)
      dumps::refuse("{} has two tensors named \"{}\"", path.string(), tensor.info.name);
  }
} catch (const fs::filesystem_error& error) {
  dumps::refuse("cannot read {}: {}", error.path1().string(), error.code().message());
}

bool TensorSet::add_tensors(const dumps::Dump& dump, const FoundFile& file, const NameFilter& filter) {
  const std::size_t first = tensors.size();
  const bool has_one_array = std::ranges::count_if(dump.tensors, &compare::TensorInfo::is_array) == 1;
  const auto add = [&](const compare::TensorInfo& info, std::size_t index, const std::string& header) {
    const bool is_all = dump.tensors.size() == 1 && info.name.empty() && info.role == compare::Role::value;
    StoredTensor tensor{
        info, file.key, is_all || (has_one_array && info.is_array()), files_.size() - 1, index, file.path,
        {},   header};
    tensor.info.name = name_in_run(file.key, info.name);
    tensor.is_stand_in = dump.tensors.empty();
    tensor.is_table_without_rows = files_.back().is_table_without_rows;
    if (options_.as_manifest_v1 && !info.is_array()) {
      uncovered.push_back(tensor.info.name);
    } else if (!selects(filter, tensor)) {
      ++filtered_out;
      arrays_filtered_out += info.is_array() ? 1 : 0;
    } else if (!tensor.is_aside()) {
      tensors.push_back(std::move(tensor));
    } else if (tensors.size() > first) {
      tensors[first].asides.push_back(std::move(tensor));
    }
  };
  for (const std::size_t index : order_of(dump)) add(dump.tensors[index], index, "");
  // That a folder has the file must count, even if the file has nothing.
  if (dump.tensors.empty() && !file.path.empty() && !options_.as_manifest_v1)
    add({"", compare::ElementType::opaque, {0}, compare::Role::file, "no tensors"}, 0, "");
  if (!dump.header.empty())
    add(dumps::HeldTensor::of_text("header", dump.header, compare::Role::header).info, 0, dump.header);
  return tensors.size() > first;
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
    arrays_filtered_out = std::max(arrays_filtered_out, shard.arrays_filtered_out);
    order_is_recorded |= shard.order_is_recorded;
    has_text |= shard.has_text;
    std::ranges::copy_if(shard.unread_files, std::back_inserter(unread_files),
                         &UnreadFile::must_be_identical);
    add_new(notes, shard.notes);
    add_new(skipped_files, shard.skipped_files);
  }
}

std::shared_ptr<dumps::Dump> TensorSet::open_found(const FoundFile& file, const FileRules& rules) {
  const bool is_in_folder = !file.path.empty();
  try {
    return open(files_.size() - 1);
  } catch (const std::runtime_error& fault) {
    if (is_in_folder && rules.excuse && rules.excuse(file)) return nullptr;
    const auto* table = dynamic_cast<const dumps::BadTable*>(&fault);
    const bool is_any_file = may_be_bytes(fault, files_.back().path, is_in_folder, rules);
    using Kind = dumps::BadTable::Kind;
    const bool lacks_rows = table != nullptr && (table->kind == Kind::empty || table->kind == Kind::one_line);
    const bool is_bad_table = !is_any_file && table != nullptr && is_in_folder && !options_.as_manifest_v1 &&
                              (lacks_rows || !rules.refuses_bad_rows);
    if (!files_.back().as_bytes && (is_any_file || is_bad_table)) {
      unread_files.push_back({file, fault.what(), is_bad_table});
      files_.back().is_table_without_rows = is_bad_table && lacks_rows;
      files_.back().as_bytes = true;
      return open_found(file, rules);
    }
    if (!is_in_folder) throw;
    dumps::refuse("{}. To leave the file out, pass --ignore with its path in the folder", fault.what());
  }
}

std::shared_ptr<dumps::Dump> TensorSet::open(std::size_t file) {
  if (!open_dump_ || open_file_ != file) {
    auto& [path, as_bytes, takes_options, is_table_without_rows, column_order, version] = files_[file];
    open_dump_.reset();
    open_dump_ = as_bytes ? dumps::open_bytes(path)
                          : dumps::open_dump(path, takes_options ? options_ : dumps::ReadOptions());
    open_file_ = file;
    // A file is opened again for each visit, and must still be the one that was listed.
    if (version.value_or(open_dump_->version) != open_dump_->version)
      dumps::refuse("{} changed while it was being read", path.string());
    version = open_dump_->version;
    open_dump_->order_columns(column_order);
  }
  return open_dump_;
}

void TensorSet::order_columns(const StoredTensor& table, const std::vector<std::size_t>& order) {
  if (order.empty()) return;
  if (shards) return shards->order_columns(table, order);
  std::vector<std::size_t>& in_file = files_[table.file].column_order;
  const std::vector<std::size_t> before = std::exchange(in_file, order);
  for (std::size_t& column : in_file) column = before.empty() ? column : before.at(column);
  if (open_dump_ && open_file_ == table.file) open_dump_->order_columns(in_file);
}

std::unique_ptr<compare::ElementStream> TensorSet::read(const StoredTensor& tensor, Aspect aspect) {
  using Stream = std::unique_ptr<compare::ElementStream>;
  if (tensor.info.role == compare::Role::header)
    return aspect == Aspect::elements ? std::make_unique<compare::MemoryStream>(tensor.header) : nullptr;
  if (shards) return shards->read(tensor, aspect);
  if (tensor.is_stand_in)
    return aspect == Aspect::elements ? zeros(*dumps::checked_bytes(tensor.info)) : nullptr;
  const std::shared_ptr<dumps::Dump> dump = open(tensor.file);
  const std::size_t index = tensor.index_in_file;
  if (index >= dump->tensors.size() || !dump->tensors[index].has_layout_of(tensor.info))
    dumps::refuse("{} changed while it was being read", files_[tensor.file].path.string());
  Stream stream = aspect == Aspect::elements ? dump->read(index) : dump->read_written_as(index);
  if (!stream) return nullptr;
  // The pair keeps the dump for as long as its stream.
  stream = compare::stream_of([owned = std::pair(dump, std::move(stream))] { return owned.second->next(); });
  return reads_ahead ? read_ahead(std::move(stream), tensor.info) : std::move(stream);
}

}  // namespace repro::check
