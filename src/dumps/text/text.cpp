#include "src/dumps/text/text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "src/compare/difference.hpp"
#include "src/compare/streams.hpp"
#include "src/dumps/storage/byte_source.hpp"
#include "src/dumps/text/number.hpp"
#include "src/dumps/text/records.hpp"
#include "src/dumps/text/survey.hpp"

namespace repro::dumps {
namespace {

// The fields of a table's body, in the order that is asked for.
class Cells {
 public:
  struct Cell {
    std::string_view text;
    std::string_view label;  // the text, with the blanks that belong to it
    std::size_t column;
    bool ends_row;
  };

  Cells(const text::Table& table, const std::vector<std::size_t>& order)
      : table_(table), order_(order), records_(table.layout.body_records()) {}

  std::optional<Cell> next() {
    const std::size_t width = table_.end_column - table_.first_column;
    if (taken_ % width == 0 && !begin_row(width)) return std::nullopt;
    const std::size_t place = taken_++ % width;
    Cell cell = order_.empty() ? take(place) : row_[order_[place]];
    cell.ends_row = place + 1 == width;
    return cell;
  }

  [[nodiscard]] std::int64_t line() const { return records_.line(); }

 private:
  bool begin_row(std::size_t width) {
    if (!records_.next_row()) return false;
    for (std::size_t column = 0; column < table_.first_column; ++column) records_.next_field();
    row_.clear();
    while (!order_.empty() && row_.size() < width) row_.push_back(take(row_.size()));
    return true;
  }

  Cell take(std::size_t place) {
    const std::string_view field = records_.next_field().value();
    const bool keeps_blanks = records_.was_quoted() || !table_.is_padded;
    return {field, keeps_blanks ? records_.whole_field() : field, table_.first_column + place, false};
  }

  const text::Table& table_;
  const std::vector<std::size_t>& order_;
  text::Records records_;
  std::vector<Cell> row_;  // only if the order is not the file's
  std::size_t taken_ = 0;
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
  table.notes.push_back(
      fmt::format("its shape {} {} {}", own, fits ? "is read as" : "is kept, since it does not fit", shape));
  if (fits) own = shape;
}

class TextDump final : public Dump {
 public:
  TextDump(const InputFile& file, const ReadOptions& options)
      : file_(file),
        text_(naming_file(file.path(), "a text", [&] { return std::make_unique<Snapshot>(file); })),
        as_manifest_v1_(options.as_manifest_v1),
        is_rounded_(options.type.has_value()) {
    if (options.type && !text::can_round_to(*options.type))
      refuse("{}: text cannot be read as {}", file.path().string(), name(*options.type));
    table_ = text::survey_table(text_->bytes(), options, is_named_like_csv(file.path()));
    if (options.shape) reshape(table_, *options.shape);
    tensors = {table_.info};
    constexpr auto kHash = compare::ElementType::u64;
    if (!table_.words.labels.empty())
      tensors.push_back({"labels", kHash, {table_.rows}, compare::Role::labels});
    if (table_.lost_digits) tensors.push_back({"digits", kHash, table_.info.shape, *table_.lost_digits});
    for (const HeldTensor& remark : table_.remarks) tensors.push_back(remark.info);
    notes = table_.notes;
    is_text = true;
    version = file.version();
    words = table_.words;
    header = table_.header;
  }

  [[nodiscard]] std::unique_ptr<compare::ElementStream> read(std::size_t tensor) const override {
    if (const HeldTensor* remark = remark_at(tensor))
      return std::make_unique<compare::MemoryStream>(remark->bytes);
    if (tensor > 0)
      return tensors[tensor].role == compare::Role::labels ? read_label_hashes() : read_digit_hashes();
    return stream([this](const Cells::Cell& cell, std::int64_t line, std::string& bytes) {
      if (table_.layout.is_label(cell.column)) return;
      compare::ElementBits element{};
      if (!text::Number(cell.text, table_.decimal_mark).store(table_.info.type, element.data())) {
        refuse("{}: line {}, column {}: {} cannot hold {}", file_.path().string(), line, cell.column + 1,
               name(table_.info.type), text::excerpt(cell.text));
      }
      bytes.append(reinterpret_cast<const char*>(element.data()), size_of(table_.info.type));
    });
  }

  [[nodiscard]] std::unique_ptr<compare::ElementStream> read_written_as(std::size_t tensor) const override {
    if (const HeldTensor* remark = remark_at(tensor))
      return std::make_unique<compare::MemoryStream>(remark->written_as);
    if (tensor > 0) return nullptr;
    return stream([this](const Cells::Cell& cell, std::int64_t /*line*/, std::string& bytes) {
      using compare::WrittenAs;
      if (table_.layout.is_label(cell.column)) return;
      const text::Spelling spelling = text::Number(cell.text, table_.decimal_mark).spelling();
      const bool is_integer = spelling == text::Spelling::integer && !text::is_integer_type(table_.info.type);
      bytes += static_cast<char>(spelling == text::Spelling::truth ? WrittenAs::word
                                 : is_integer                      ? WrittenAs::integer
                                                                   : WrittenAs::real);
    });
  }

  void order_columns(const std::vector<std::size_t>& order) override { order_ = order; }

 private:
  [[nodiscard]] const HeldTensor* remark_at(std::size_t tensor) const {
    const std::size_t first = tensors.size() - table_.remarks.size();
    return tensor < first ? nullptr : &table_.remarks.at(tensor - first);
  }

  // Gives the bytes that `convert(cell, line, bytes)` appends for each cell.
  template <class Convert>
  [[nodiscard]] std::unique_ptr<compare::ElementStream> stream(Convert convert) const {
    return compare::stream_of(
        [this, cells = Cells(table_, order_), convert = std::move(convert), piece = std::string()]() mutable {
          piece.clear();
          while (piece.size() < kPieceBytes) {
            const std::optional<Cells::Cell> cell = cells.next();
            if (!cell) break;
            convert(*cell, cells.line(), piece);
          }
          // A verdict on a file that has since changed would mislead.
          if (piece.empty()) naming_file(file_.path(), "a text", [this] { file_.open()->finish(); });
          return std::as_bytes(std::span(piece));
        });
  }

  [[nodiscard]] std::unique_ptr<compare::ElementStream> read_digit_hashes() const {
    return stream([this](const Cells::Cell& cell, std::int64_t /*line*/, std::string& bytes) {
      if (table_.layout.is_label(cell.column)) return;
      const text::Number number(cell.text, table_.decimal_mark);
      const std::uint64_t bits =
          text::hash_of_digits((is_rounded_ ? "" : number.digits_beyond_f64()) + number.nan_payloads());
      bytes.append(reinterpret_cast<const char*>(&bits), sizeof bits);
    });
  }

  // One for each row.
  [[nodiscard]] std::unique_ptr<compare::ElementStream> read_label_hashes() const {
    return stream([this, hash = std::make_unique<text::WordHash>(), follows_numbers = 0](
                      const Cells::Cell& cell, std::int64_t /*line*/, std::string& bytes) mutable {
      if (table_.layout.is_label(cell.column)) {
        // Its place among the numbers counts, or "1,cat" would equal "cat,1".
        if (follows_numbers > 0) hash->add(fmt::format("\n{}", follows_numbers));
        hash->add(as_manifest_v1_ ? cell.text : cell.label);
      } else if (!as_manifest_v1_) {
        ++follows_numbers;
      }
      if (!cell.ends_row) return;
      follows_numbers = 0;
      const std::uint64_t bits = std::exchange(hash, std::make_unique<text::WordHash>())->low_bits();
      bytes.append(reinterpret_cast<const char*>(&bits), sizeof bits);
    });
  }

  InputFile file_;
  std::unique_ptr<Snapshot> text_;
  bool as_manifest_v1_;
  bool is_rounded_;
  text::Table table_;
  std::vector<std::size_t> order_;
};

}  // namespace

std::unique_ptr<Dump> open_text(const std::filesystem::path& path, const ReadOptions& options) {
  try {
    return std::make_unique<TextDump>(naming_file(path, "a text", [&] { return InputFile(path); }), options);
  } catch (const BadTable& fault) {
    throw BadTable(fmt::format("{}: {}", path.string(), fault.what()), fault.kind);
  }
}

}  // namespace repro::dumps
