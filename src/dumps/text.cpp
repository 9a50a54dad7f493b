#include "src/dumps/text.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "src/dumps/text_number.hpp"
#include "src/dumps/text_records.hpp"
#include "src/dumps/text_survey.hpp"

namespace repro::dumps {
namespace {

constexpr std::size_t kPieceElements = 1 << 14;

class MappedText {
 public:
  explicit MappedText(const std::filesystem::path& path) : size_(std::filesystem::file_size(path)) {
    if (size_ == 0) return;
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) throw std::system_error(errno, std::generic_category(), path.string());
    data_ = mmap(nullptr, size_, PROT_READ, MAP_SHARED, file, 0);
    close(file);
    if (data_ == MAP_FAILED) throw std::system_error(errno, std::generic_category(), path.string());
  }
  MappedText(const MappedText&) = delete;
  MappedText& operator=(const MappedText&) = delete;
  ~MappedText() { munmap(data_, size_); }
  [[nodiscard]] std::string_view text() const { return {static_cast<const char*>(data_), size_}; }

 private:
  std::size_t size_;
  void* data_ = nullptr;
};

class TextStream final : public compare::ElementStream {
 public:
  TextStream(const std::filesystem::path& path, const text::Table& table)
      : path_(path),
        table_(table),
        records_(table.layout.body_records()),
        element_bytes_(size_of(table.info.type)),
        piece_(std::min(kPieceElements, table.layout.body.size()) * element_bytes_) {}

  std::span<const std::byte> next() override {
    std::size_t filled = 0;
    while (filled < piece_.size()) {
      if (const std::optional<std::string_view> field = records_.next_field()) {
        if (!table_.reads(column_++)) continue;
        if (!text::Number(*field, table_.decimal_mark).store(table_.info.type, &piece_[filled])) {
          throw std::runtime_error(fmt::format("{}: line {}, column {}: {} cannot hold {}", path_.string(),
                                               records_.line(), column_, name(table_.info.type),
                                               text::excerpt(*field)));
        }
        filled += element_bytes_;
      } else if (records_.next_row()) {
        column_ = 0;
      } else {
        break;
      }
    }
    return std::span(piece_).first(filled);
  }

 private:
  const std::filesystem::path& path_;
  const text::Table& table_;
  text::Records records_;
  std::size_t column_ = 0;
  std::size_t element_bytes_;
  std::vector<std::byte> piece_;
};

class LabelStream final : public compare::ElementStream {
 public:
  explicit LabelStream(const text::Layout& layout) : layout_(layout), records_(layout.body_records()) {}

  std::span<const std::byte> next() override {
    piece_.clear();
    while (piece_.size() < kPieceElements && records_.next_row()) {
      text::WordHash hash;
      for (std::size_t column = 0; const auto field = records_.next_field(); ++column) {
        if (layout_.is_label(column)) hash.add(*field);
      }
      piece_.push_back(hash.low_bits());
    }
    return std::as_bytes(std::span(piece_));
  }

 private:
  const text::Layout& layout_;
  text::Records records_;
  std::vector<std::uint64_t> piece_;
};

// Text keeps no more than two dimensions, and cannot tell a column from a vector.
void reshape(text::Table& table, const compare::Shape& shape) {
  compare::Shape& own = table.info.shape;
  const auto count = [](const compare::Shape& sizes) {
    double product = 1;  // The user's sizes may overflow an integer.
    for (const std::int64_t size : sizes) product *= static_cast<double>(size);
    return product;
  };
  if (own == shape) return;
  const bool fits = count(own) == count(shape);
  table.notes.push_back(fmt::format("its shape [{}] {} [{}]", fmt::join(own, ", "),
                                    fits ? "is read as" : "is kept, since it does not fit",
                                    fmt::join(shape, ", ")));
  if (fits) own = shape;
}

class TextDump final : public Dump {
 public:
  TextDump(const std::filesystem::path& path, const ReadOptions& options) : path_(path), file_(path) {
    if (options.type && !text::can_round_to(*options.type)) {
      throw std::runtime_error(
          fmt::format("{}: text cannot be read as {}", path.string(), name(*options.type)));
    }
    table_ = text::survey_table(file_.text(), options.type);
    if (options.shape) reshape(table_, *options.shape);
    tensors = {table_.info};
    if (!table_.words.labels.empty()) tensors.push_back({"labels", compare::ElementType::u64, {table_.rows}});
    notes = table_.notes;
    is_text = true;
    words = table_.words;
  }

  [[nodiscard]] std::unique_ptr<compare::ElementStream> read(std::size_t tensor) const override {
    if (tensor > 0) return std::make_unique<LabelStream>(table_.layout);
    return std::make_unique<TextStream>(path_, table_);
  }

 private:
  std::filesystem::path path_;
  MappedText file_;
  text::Table table_;
};

}  // namespace

std::unique_ptr<Dump> open_text(const std::filesystem::path& path, const ReadOptions& options) {
  try {
    return std::make_unique<TextDump>(path, options);
  } catch (const BadTable& fault) {
    throw BadTable(fmt::format("{}: {}", path.string(), fault.what()));
  }
}

}  // namespace repro::dumps
