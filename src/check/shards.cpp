#include "src/check/shards.hpp"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <charconv>
#include <numeric>
#include <stdexcept>

#include "src/compare/describe.hpp"
#include "src/compare/difference.hpp"
#include "src/compare/streams.hpp"

namespace repro::check {
namespace {

[[noreturn]] void refuse_shards(const std::string& message) {
  throw std::runtime_error(compare::printable(message));
}

// Takes a run of bytes from each shard in turn, until they end.
class JoinedStream final : public compare::ElementStream {
 public:
  void add(std::unique_ptr<compare::ElementStream> stream, std::uint64_t run_bytes) {
    if (run_bytes == 0) return compare::drain(*stream);
    sources_.push_back({std::move(stream), run_bytes, {}});
  }

  std::span<const std::byte> next() override {
    constexpr std::size_t kPieceBytes = 256 << 10;
    piece_.clear();
    while (!sources_.empty() && piece_.size() < kPieceBytes) {
      Source& source = sources_[turn_];
      if (source.unread.empty()) source.unread = source.stream->next();
      if (source.unread.empty()) {
        for (const Source& each : sources_) compare::drain(*each.stream);
        sources_.clear();
        break;
      }
      const std::size_t bytes = std::min({source.unread.size(), source.run_bytes - taken_, kPieceBytes});
      piece_.insert(piece_.end(), source.unread.data(), source.unread.data() + bytes);
      source.unread = source.unread.subspan(bytes);
      taken_ = (taken_ + bytes) % source.run_bytes;
      if (taken_ == 0) turn_ = (turn_ + 1) % sources_.size();
    }
    return piece_;
  }

 private:
  struct Source {
    std::unique_ptr<compare::ElementStream> stream;
    std::size_t run_bytes;
    std::span<const std::byte> unread;
  };

  std::vector<Source> sources_;
  std::size_t turn_ = 0;
  std::size_t taken_ = 0;  // of this turn's run
  std::vector<std::byte> piece_;
};

std::optional<std::size_t> axis_to_join(const StoredTensor& tensor, const std::vector<JoinRule>& rules) {
  const std::int64_t axes = std::ssize(tensor.info.shape);
  for (const auto& [pattern, axis] : rules) {
    if (!pattern.empty() && !selects({{pattern}, {}}, tensor)) continue;
    if (!axis) break;
    if (*axis >= -axes && *axis < axes) return *axis < 0 ? *axis + axes : *axis;
    if (pattern.empty()) continue;
    refuse_shards(fmt::format("--join {}={}: \"{}\" has no such axis, for it is {}", pattern, *axis,
                              tensor.info.name, compare::describe(tensor.info)));
  }
  return std::nullopt;
}

}  // namespace

JoinRule parse_join_rule(const std::string& text) {
  const std::size_t equals = text.rfind('=');
  const std::string pattern = equals == std::string::npos ? "" : text.substr(0, equals);
  const std::string_view word = std::string_view(text).substr(equals + 1);
  if (word == "copy") return {pattern, std::nullopt};
  std::int64_t axis = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), axis);
  if (error == std::errc() && end == word.data() + word.size()) return {pattern, axis};
  refuse_shards(fmt::format("--join: \"{}\" is none of AXIS, PATTERN=AXIS and PATTERN=copy", text));
}

std::vector<std::filesystem::path> shards_named_by(const std::filesystem::path& path) {
  std::error_code ignored;
  if (path.native().find_first_of("*?[") == std::string::npos || std::filesystem::exists(path, ignored))
    return {};
  glob_t found{};
  const std::unique_ptr<glob_t, decltype(&globfree)> owner(&found, globfree);
  if (glob(path.c_str(), GLOB_NOSORT, nullptr, &found) != 0)
    refuse_shards("no file matches " + path.string());
  std::vector<std::string> names(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::ranges::sort(names, natural_less);
  return {names.begin(), names.end()};
}

Shards::Shards(std::vector<std::filesystem::path> paths, const dumps::ReadOptions& options,
               const NameFilter& filter, const std::vector<JoinRule>& rules)
    : paths_(std::move(paths)) {
  sets_.reserve(paths_.size());
  for (const std::filesystem::path& path : paths_) sets_.emplace_back(path, options, filter);
  for (Match& match : match_tensors(sets_)) {
    const auto first =
        std::ranges::find_if(match.in_runs, [](const auto* piece) { return piece != nullptr; });
    StoredTensor tensor = **first;
    tensor.info.name = match.name;
    tensor.file = wholes_.size();
    tensor.index_in_file = first - match.in_runs.begin();
    Whole& whole = wholes_.emplace_back(Whole{tensor, std::move(match.in_runs), axis_to_join(tensor, rules)});
    if (whole.axis) join(whole);
  }
}

void Shards::join(Whole& whole) const {
  const std::size_t first = whole.tensor.index_in_file;
  compare::TensorInfo& info = whole.tensor.info;
  for (std::size_t shard = first + 1; shard < paths_.size(); ++shard) {
    if (whole.pieces[shard] == nullptr) continue;
    const compare::TensorInfo& piece = whole.pieces[shard]->info;
    compare::Shape aligned = piece.shape;
    std::int64_t& length = info.shape[*whole.axis];
    if (aligned.size() == info.shape.size()) aligned[*whole.axis] = length;
    if (piece.type != info.type || aligned != info.shape ||
        __builtin_add_overflow(length, piece.shape[*whole.axis], &length)) {
      refuse_shards(fmt::format("cannot join \"{}\" along axis {}: it is {} in {} but {} in {}", info.name,
                                *whole.axis, compare::describe(whole.pieces[first]->info),
                                paths_[first].string(), compare::describe(piece), paths_[shard].string()));
    }
  }
}

std::vector<StoredTensor> Shards::tensors() const {
  std::vector<StoredTensor> tensors(wholes_.size());
  std::ranges::transform(wholes_, tensors.begin(), &Whole::tensor);
  return tensors;
}

std::unique_ptr<compare::ElementStream> Shards::read(const StoredTensor& tensor) {
  const Whole& whole = wholes_[tensor.file];
  if (!whole.axis) return sets_[tensor.index_in_file].read(*whole.pieces[tensor.index_in_file]);
  auto joined = std::make_unique<JoinedStream>();
  for (std::size_t shard = 0; shard < sets_.size(); ++shard) {
    const StoredTensor* piece = whole.pieces[shard];
    if (piece == nullptr) continue;
    const auto inner = std::span(piece->info.shape).subspan(*whole.axis);
    const std::uint64_t element_bytes = size_of(piece->info.type);
    joined->add(sets_[shard].read(*piece),
                std::accumulate(inner.begin(), inner.end(), element_bytes, std::multiplies()));
  }
  return joined;
}

std::vector<StoredTensor> Shards::unlike_copies(const StoredTensor& tensor) {
  const Whole& whole = wholes_[tensor.file];
  std::vector<StoredTensor> kinds{tensor};
  for (std::size_t shard = tensor.index_in_file + 1; !whole.axis && shard < sets_.size(); ++shard) {
    if (whole.pieces[shard] == nullptr) continue;
    StoredTensor copy = tensor;
    copy.info = whole.pieces[shard]->info;
    copy.index_in_file = shard;
    copy.file_path = paths_[shard].string();
    const auto is_alike = [&](const StoredTensor& kind) {
      return kind.info.type == copy.info.type && kind.info.shape == copy.info.shape &&
             compare::same_bytes(*read(kind), *read(copy));
    };
    if (std::ranges::none_of(kinds, is_alike)) kinds.push_back(copy);
  }
  return {kinds.begin() + 1, kinds.end()};
}

std::string Shards::note() const {
  const auto joined =
      std::ranges::count_if(wholes_, [](const Whole& whole) { return whole.axis.has_value(); });
  return fmt::format("{}, from {} to {}: {} joined, and {} taken as copies",
                     compare::count_text(paths_.size(), "shard"), paths_.front().string(),
                     paths_.back().string(), compare::count_text(joined, "tensor"),
                     std::ssize(wholes_) - joined);
}

}  // namespace repro::check
