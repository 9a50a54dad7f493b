#include "src/dumps/checkpoint_index.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "src/dumps/faults.hpp"
#include "src/dumps/quoting.hpp"
#include "src/dumps/storage/binary_dump.hpp"

namespace repro::dumps {
namespace {

constexpr std::uint64_t kMaxIndexBytes = 64 << 20;

class ShardedCheckpoint final : public Dump {
 public:
  void add_shard(std::unique_ptr<Dump> shard, std::set<std::string> expected, const std::string& file) {
    for (std::size_t index = 0; index < shard->tensors.size(); ++index) {
      const compare::TensorInfo& tensor = shard->tensors[index];
      if (!names_.insert(tensor.name).second) reject("two of its shards hold {}", in_quotes(tensor.name));
      require_tensor_count(names_.size());
      expected.erase(tensor.name);
      tensors.push_back(tensor);
      places_.emplace_back(shard.get(), index);
    }
    if (!expected.empty()) reject("its shard {} lacks {}", in_quotes(file), in_quotes(*expected.begin()));
    notes.insert(notes.end(), shard->notes.begin(), shard->notes.end());
    shards_.push_back(std::move(shard));
  }

  [[nodiscard]] std::unique_ptr<compare::ElementStream> read(std::size_t tensor) const override {
    return places_.at(tensor).first->read(places_[tensor].second);
  }

 private:
  std::vector<std::unique_ptr<Dump>> shards_;
  std::vector<std::pair<const Dump*, std::size_t>> places_;
  std::set<std::string> names_;
};

}  // namespace

std::optional<CheckpointIndex> read_checkpoint_index(const std::filesystem::path& path) {
  using nlohmann::json;
  if (!path.native().ends_with("index.json")) return std::nullopt;
  const json document = naming_file(path, "an index", [&] {
    const InputFile file(path);
    if (file.size() > kMaxIndexBytes) return json();
    const std::string text = file.open()->read_string(0, file.size());
    // An index is flat. Anything else could take far more memory than its size.
    const auto brackets =
        std::ranges::count_if(text, [](char letter) { return letter == '[' || letter == '{'; });
    return std::cmp_greater(brackets, kMaxTensors) ? json() : json::parse(text, nullptr, false);
  });
  if (!document.contains("weight_map") || !document["weight_map"].is_object() ||
      document.size() > 1 + document.count("metadata")) {
    return std::nullopt;
  }
  CheckpointIndex index;
  for (const auto& [name, shard] : document["weight_map"].items()) {
    if (!shard.is_string()) return std::nullopt;
    index[std::filesystem::path(shard.get<std::string>()).lexically_normal()].insert(name);
  }
  return index;
}

std::unique_ptr<Dump> open_checkpoint(const std::filesystem::path& path, const CheckpointIndex& index,
                                      const ReadOptions& options) {
  return naming_file(path, "an index", [&] {
    auto checkpoint = std::make_unique<ShardedCheckpoint>();
    for (const auto& [file, names] : index) {
      const std::filesystem::path shard = file;
      if (shard.empty() || shard.is_absolute() || *shard.begin() == ".." || is_named_like_json(shard) ||
          file.find('\0') != std::string::npos)
        reject("{} is no shard within its folder", in_quotes(file));
      try {
        checkpoint->add_shard(open_dump(path.parent_path() / shard, options), names, file);
      } catch (const NotUnderstood& fault) {
        reject("{}", fault.what());
      }
    }
    checkpoint->notes.push_back(
        fmt::format("the index and its {} shard(s) are read as one file", index.size()));
    return checkpoint;
  });
}

}  // namespace repro::dumps
