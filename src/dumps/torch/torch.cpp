#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "src/dumps/faults.hpp"
#include "src/dumps/quoting.hpp"
#include "src/dumps/readers.hpp"
#include "src/dumps/torch/saved_value.hpp"

namespace repro::dumps {
namespace {

constexpr std::string_view kPickleName = "data.pkl";

// All members lie in one folder, which is named after the file as it was first saved.
std::string_view within_folder(std::string_view name) { return name.substr(name.find('/') + 1); }

class Records {
 public:
  explicit Records(const ZipArchive& archive) : archive_(archive) {
    for (const ZipMember& member : archive.members()) {
      if (!members_.emplace(within_folder(member.name), members_.size()).second) {
        reject("it has the record {} twice", in_quotes(within_folder(member.name)));
      }
    }
  }

  [[nodiscard]] bool has(std::string_view name) const { return members_.contains(name); }

  [[nodiscard]] std::size_t member(std::string_view name) const {
    if (!has(name)) reject("it lacks the record {}", in_quotes(name));
    return members_.at(name);
  }

  [[nodiscard]] std::string read(std::string_view name) const {
    const std::uint64_t size = archive_.members()[member(name)].size;
    if (size > kMaxPickleBytes) refuse("its {} has {} bytes (the limit is {})", name, size, kMaxPickleBytes);
    return archive_.open(member(name), Access::forward)->read_whole(size);
  }

  [[nodiscard]] bool are_big_endian() const {
    const std::string order = has("byteorder") ? read("byteorder") : "little";
    if (order != "little" && order != "big") reject("its byte order is {}", in_quotes(order));
    return order == "big";
  }

 private:
  const ZipArchive& archive_;
  std::map<std::string_view, std::size_t> members_;
};

// These say how the file was written, and not what it holds.
bool is_bookkeeping(std::string_view record) {
  constexpr auto kNames =
      std::to_array<std::string_view>({kPickleName, "byteorder", "version", ".data/version",
                                       ".data/serialization_id", ".format_version", ".storage_alignment"});
  return std::ranges::count(kNames, record) > 0;
}

// Takes the parts of a file from before PyTorch 1.6 in order.
class LegacyFile {
 public:
  explicit LegacyFile(const InputFile& file) : source_(file.open()), size_(file.size()) {}

  Pickle next_pickle(std::uint64_t most_bytes) {
    Pickle pickle(source_->read_string(position_, std::min(most_bytes, size_ - position_)));
    position_ += pickle.size();
    return pickle;
  }

  Storage next_storage(std::uint64_t element_bytes) {
    std::uint64_t count = 0;
    if (size_ - position_ < sizeof count) reject("it ends before its last storage");
    source_->read(position_, std::as_writable_bytes(std::span(&count, 1)));
    position_ += sizeof count;
    if (count > (size_ - position_) / element_bytes) reject("it ends within a storage");
    return {.offset = std::exchange(position_, position_ + count * element_bytes),
            .size = count * element_bytes};
  }

  void finish() const {
    if (position_ < size_) reject("{} bytes follow its last storage", size_ - position_);
  }

 private:
  std::unique_ptr<ByteSource> source_;
  std::uint64_t size_;
  std::uint64_t position_ = 0;
};

// The storages state their lengths in elements, whose types only the pickle knows.
std::map<std::string_view, std::uint64_t> element_sizes_by_key(const Pickle& pickle) {
  std::map<std::string_view, std::uint64_t> sizes;
  for (Pickle::Value value = 0; value < pickle.value_count(); ++value) {
    if (pickle.kind(value) != Pickle::Kind::persistent) continue;
    // ("storage", class, key, device, size, view)
    const auto storage =
        pickle.items(pickle.items(value, Pickle::Kind::persistent)[0], Pickle::Kind::tuple, 4);
    if (pickle.string(storage[0]) != "storage") refuse("it holds a whole module; save its state_dict()");
    if (storage.size() > 5 && pickle.kind(storage[5]) != Pickle::Kind::none)
      refuse("it holds a view of a storage, as before PyTorch 0.4; load it and save it again");
    const std::string type_name = pickle.global_name(storage[1]);
    const std::optional<compare::ElementType> type = torch_element_type(type_name);
    if (!type) refuse("a storage has the unknown type {}", in_quotes(type_name));
    sizes.emplace(pickle.string(storage[2]), size_of(*type));
  }
  return sizes;
}

}  // namespace

bool is_torch_archive(const ZipArchive& archive) {
  return std::ranges::any_of(
      archive.members(), [](const ZipMember& member) { return within_folder(member.name) == kPickleName; });
}

void read_torch(BinaryDump& dump) {
  ZipArchive& archive = *dump.archive;
  archive.waive_absent_checksums();
  const Records records(archive);
  if (records.has("constants.pkl")) {
    refuse("it is a TorchScript module; save its state_dict(), or in C++ use torch::pickle_save");
  }
  const bool big_endian = records.are_big_endian();
  std::set<std::size_t> storages;
  const auto find_storage = [&](std::string_view key) {
    const std::size_t index = records.member(fmt::format("data/{}", key));
    storages.insert(index);
    return Storage{index, 0, archive.members()[index].size, archive.members()[index].is_deflated, big_endian};
  };
  add_saved_value(Pickle(records.read(kPickleName)), find_storage, dump);
  for (std::size_t index = 0; index < archive.members().size(); ++index) {
    const ZipMember& member = archive.members()[index];
    const std::string record(within_folder(member.name));
    if (storages.contains(index) || is_bookkeeping(record) ||
        (member.name.ends_with('/') && member.size == 0))
      continue;
    dump.add(bytes_tensor(record, member.size, compare::Role::value), {.member = index});
  }
}

// It is one pickled number. The protocol comes before it, and from protocol 4 on a frame's length.
bool has_legacy_torch_mark(std::string_view start) {
  constexpr std::string_view kMark = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  return (start.starts_with('\x80') && start.find(kMark) <= 11) ||
         start.starts_with("L119547037146038801333356L\n");
}

void read_legacy_torch(BinaryDump& dump) {
  constexpr std::uint64_t kMostPreambleBytes = 4096;
  LegacyFile parts(dump.file);
  // The mark, the format's version, and facts about the machine.
  for (int skipped = 0; skipped < 3; ++skipped) parts.next_pickle(kMostPreambleBytes);
  const Pickle saved = parts.next_pickle(kMaxPickleBytes);
  const Pickle keys = parts.next_pickle(kMaxPickleBytes);
  const std::map<std::string_view, std::uint64_t> element_sizes = element_sizes_by_key(saved);
  std::map<std::string_view, Storage> storages;
  for (const Pickle::Value item : keys.items(keys.root(), Pickle::Kind::list)) {
    const std::string_view key = keys.string(item);
    if (!element_sizes.contains(key) ||
        !storages.emplace(key, parts.next_storage(element_sizes.at(key))).second)
      reject("its storage {} is unused or repeated", in_quotes(key));
  }
  parts.finish();
  const auto find_storage = [&storages](std::string_view key) {
    if (!storages.contains(key)) reject("it lacks the storage {}", in_quotes(key));
    return storages.at(key);
  };
  add_saved_value(saved, find_storage, dump);
}

}  // namespace repro::dumps
