#include "src/check/diff/shards.hpp"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <charconv>
#include <numeric>
#include <ranges>

#include "src/check/diff/tables.hpp"
#include "src/compare/describe.hpp"
#include "src/compare/difference.hpp"
#include "src/compare/streams.hpp"
#include "src/dumps/faults.hpp"
#include "src/dumps/text/header.hpp"

namespace repro::check {
namespace {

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
  // The last axis of text, or of a whole file, is only its bytes.
  if (tensor.info.type == compare::ElementType::opaque && !tensor.info.is_array()) return std::nullopt;
  const std::int64_t axes = std::ssize(tensor.info.shape);
  for (const auto& [pattern, axis] : rules) {
    if (!pattern.empty() && !selects({{pattern}, {}}, tensor)) continue;
    if (!axis) break;
    if (*axis >= -axes && *axis < axes) return *axis < 0 ? *axis + axes : *axis;
    if (pattern.empty()) continue;
    dumps::refuse("--join {}={}: \"{}\" has no such axis, for it is {}", pattern, *axis,
                  compare::printable(tensor.info.name), compare::describe(tensor.info));
  }
  return std::nullopt;
}

// The leading folders that exist are meant literally, even one named [1].
std::string glob_pattern(const std::filesystem::path& path) {
  std::filesystem::path literal = path.parent_path();
  std::error_code ignored;
  while (literal.has_relative_path() && !std::filesystem::exists(literal, ignored))
    literal = literal.parent_path();
  std::string pattern;
  for (const char letter : literal.native()) {
    if (std::string_view("*?[\\").find(letter) != std::string_view::npos) pattern += '\\';
    pattern += letter;
  }
  return pattern + path.native().substr(literal.native().size());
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
  dumps::refuse("--join: \"{}\" is none of AXIS, PATTERN=AXIS and PATTERN=copy", text);
}

std::vector<std::filesystem::path> shards_named_by(const std::filesystem::path& path) {
  std::error_code ignored;
  if (path.native().find_first_of("*?[") == std::string::npos || std::filesystem::exists(path, ignored))
    return {};
  glob_t found{};
  const std::unique_ptr<glob_t, decltype(&globfree)> owner(&found, globfree);
  if (glob(glob_pattern(path).c_str(), GLOB_NOSORT, nullptr, &found) != 0)
    dumps::refuse("no file matches {}", path.string());
  std::vector<std::string> names(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::ranges::sort(names, natural_less);
  return {names.begin(), names.end()};
}

Shards::Shards(std::vector<std::filesystem::path> paths, const dumps::ReadOptions& options,
               const NameFilter& filter, const std::vector<JoinRule>& rules)
    : paths_(std::move(paths)) {
  sets_.reserve(paths_.size());
  for (const std::filesystem::path& path : paths_) {
    constexpr std::size_t kMostThreads = 16;
    sets_.emplace_back(path, options, filter).reads_ahead = paths_.size() <= kMostThreads;
  }
  std::vector<Match> matches = match_tensors(sets_, Between::shards);
  std::map<std::string, const Match*> by_name;
  std::map<std::string, std::size_t> tensors_in_file;
  std::map<std::string, std::size_t> arrays_in_file;
  for (const Match& match : matches) {
    by_name[match.name] = &match;
    ++tensors_in_file[match.first().file_key];
    arrays_in_file[match.first().file_key] += match.first().info.is_array() ? 1 : 0;
  }
  for (Match& match : matches) {
    // A file is not empty if another shard's has tensors.
    if (match.first().is_stand_in && tensors_in_file[match.first().file_key] > 1) continue;
    const StoredTensor* numbers = complete_digits(match, by_name);
    const auto first =
        std::ranges::find_if(match.in_runs, [](const auto* piece) { return piece != nullptr; });
    StoredTensor tensor = **first;
    tensor.info.name = match.name;
    tensor.alone_in_file &= arrays_in_file[tensor.file_key] <= 1;
    for (const StoredTensor* piece : match.in_runs) {
      // The digits of integers count under any tolerance, whichever shard has them.
      if (numbers != nullptr && piece != nullptr && piece->info.role == compare::Role::value)
        tensor.info.role = compare::Role::value;
    }
    tensor.file = wholes_.size();
    tensor.index_in_file = first - match.in_runs.begin();
    Whole& whole = wholes_.emplace_back(
        Whole{tensor, match.in_runs, axis_to_join(numbers != nullptr ? *numbers : tensor, rules)});
    if (whole.axis) join(whole);
  }
  tensor_count_ = wholes_.size();
  for (std::size_t index = 0; index < tensor_count_; ++index) {
    wholes_[index].tensor.asides.clear();
    join_headers(wholes_[index]);
    gather_remarks(wholes_[index]);
  }
}

const StoredTensor* Shards::complete_digits(Match& digits,
                                            const std::map<std::string, const Match*>& by_name) {
  constexpr std::string_view kSuffix = ":digits";
  const StoredTensor& some = digits.first();
  if (some.info.type != compare::ElementType::u64 || some.info.is_array() ||
      !(':' + digits.name).ends_with(kSuffix))
    return nullptr;
  const auto found =
      by_name.find(digits.name.substr(0, digits.name.size() - std::min(digits.name.size(), kSuffix.size())));
  if (found == by_name.end()) return nullptr;
  const Match& numbers = *found->second;
  for (std::size_t shard = 0; shard < sets_.size(); ++shard) {
    const StoredTensor* piece = digits.in_runs[shard];
    if (piece != nullptr &&
        (numbers.in_runs[shard] == nullptr || numbers.in_runs[shard]->info.shape != piece->info.shape))
      return nullptr;
  }
  for (std::size_t shard = 0; shard < sets_.size(); ++shard) {
    if (digits.in_runs[shard] != nullptr || numbers.in_runs[shard] == nullptr) continue;
    StoredTensor& zeros = stand_ins_.emplace_back(some);
    zeros.info.shape = numbers.in_runs[shard]->info.shape;
    zeros.is_stand_in = true;
    digits.in_runs[shard] = &zeros;
  }
  return &numbers.first();
}

void Shards::join_headers(Whole& whole) {
  std::optional<StoredTensor> joined;
  for (std::size_t shard = 0; shard < sets_.size(); ++shard) {
    const StoredTensor* header = header_of(whole.pieces[shard]);
    if (header == nullptr && whole.pieces[shard] != nullptr && whole.axis > 0) return;
    if (header == nullptr) continue;
    if (!joined) {
      joined = *header;
    } else if (whole.axis > 0) {
      joined->header = dumps::text::headers_side_by_side(joined->header, header->header);
    } else if (const auto order = dumps::text::match_columns(joined->header, header->header)) {
      sets_[shard].order_columns(*whole.pieces[shard], *order);
    } else {
      dumps::refuse("the columns of {} have other names than those of the shards before it",
                    paths_[shard].string());
    }
  }
  if (!joined) return;
  joined->info.shape = {std::ssize(joined->header)};
  whole.tensor.asides.push_back(*joined);
}

// Each shard's are its own, so those of the later ones are named after their places.
void Shards::gather_remarks(Whole& whole) {
  for (std::size_t shard = 0; shard < sets_.size(); ++shard) {
    if (whole.pieces[shard] == nullptr) continue;
    for (const StoredTensor& aside : whole.pieces[shard]->asides) {
      if (aside.info.role != compare::Role::remark) continue;
      StoredTensor& remark = whole.tensor.asides.emplace_back(aside);
      if (shard != whole.tensor.index_in_file)
        remark.info.name += fmt::format("{}{})", whole.axis ? " (in shard " : kCopiedRemark, shard);
      remark.file = wholes_.size();
      remark.index_in_file = 0;
      wholes_.push_back({remark, {&aside}, std::nullopt, shard});
    }
  }
}

void Shards::order_columns(const StoredTensor& table, const std::vector<std::size_t>& order) {
  const Whole& whole = wholes_[table.file];
  if (whole.axis > 0)
    dumps::refuse("columns that are joined from shards must be in the order of the other run's");
  for (std::size_t shard = 0; shard < sets_.size(); ++shard) {
    if (whole.pieces[shard] != nullptr) sets_[shard].order_columns(*whole.pieces[shard], order);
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
    if (piece.type_name() != info.type_name() || aligned != info.shape ||
        __builtin_add_overflow(length, piece.shape[*whole.axis], &length)) {
      dumps::refuse("cannot join \"{}\" along axis {}: it is {} in {} but {} in {}",
                    compare::printable(info.name), *whole.axis, compare::describe(whole.pieces[first]->info),
                    paths_[first].string(), compare::describe(piece), paths_[shard].string());
    }
  }
}

std::vector<StoredTensor> Shards::tensors() const {
  std::vector<StoredTensor> tensors(tensor_count_);
  std::ranges::transform(wholes_ | std::views::take(tensor_count_), tensors.begin(), &Whole::tensor);
  return tensors;
}

std::unique_ptr<compare::ElementStream> Shards::read(const StoredTensor& tensor, Aspect aspect) {
  const Whole& whole = wholes_[tensor.file];
  if (!whole.axis)
    return sets_[whole.first_shard + tensor.index_in_file].read(*whole.pieces[tensor.index_in_file], aspect);
  auto joined = std::make_unique<JoinedStream>();
  for (std::size_t shard = 0; shard < sets_.size(); ++shard) {
    const StoredTensor* piece = whole.pieces[shard];
    if (piece == nullptr) continue;
    const auto inner = std::span(piece->info.shape).subspan(*whole.axis);
    const std::uint64_t element_bytes = aspect == Aspect::elements ? size_of(piece->info.type) : 1;
    auto stream = sets_[shard].read(*piece, aspect);
    if (!stream) return nullptr;
    joined->add(std::move(stream),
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
      return kind.info.has_layout_of(copy.info) && compare::same_bytes(*read(kind), *read(copy));
    };
    if (std::ranges::none_of(kinds, is_alike)) kinds.push_back(copy);
  }
  return {kinds.begin() + 1, kinds.end()};
}

std::optional<std::filesystem::path> Shards::lacking_a_copy(const StoredTensor& tensor) const {
  const Whole& whole = wholes_[tensor.file];
  const auto lacking = std::ranges::count(whole.pieces, nullptr);
  // In one shard alone, it is one of the whole tensors that are spread over them.
  if (whole.axis || lacking == 0 || lacking + 1 == std::ssize(paths_)) return std::nullopt;
  return paths_[std::ranges::find(whole.pieces, nullptr) - whole.pieces.begin()];
}

std::string Shards::note() const {
  const auto joined =
      std::ranges::count_if(wholes_, [](const Whole& whole) { return whole.axis.has_value(); });
  return fmt::format("{}, from {} to {}: {} joined, and {} taken as copies",
                     compare::count_text(paths_.size(), "shard"), paths_.front().string(),
                     paths_.back().string(), compare::count_text(joined, "tensor"), tensor_count_ - joined);
}

}  // namespace repro::check
