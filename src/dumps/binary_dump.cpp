#include "src/dumps/binary_dump.hpp"

#include <algorithm>

#include "src/dumps/faults.hpp"
#include "src/dumps/quoting.hpp"
#include "src/dumps/sizes.hpp"

namespace repro::dumps {
namespace {

using compare::ElementType;

template <std::size_t kBytes>
void reverse_each(std::span<std::byte> bytes) {
  for (std::size_t i = 0; i < bytes.size(); i += kBytes) std::reverse(&bytes[i], &bytes[i] + kBytes);
}

void swap_byte_order(std::span<std::byte> bytes, ElementType type) {
  switch (size_of(type) / (is_complex(type) ? 2 : 1)) {
    case 2: return reverse_each<2>(bytes);
    case 4: return reverse_each<4>(bytes);
    case 8: return reverse_each<8>(bytes);
    case 16: return reverse_each<16>(bytes);
    default: return;
  }
}

class StoredElements : public compare::ElementStream {
 public:
  StoredElements(const std::filesystem::path& path, std::string_view format,
                 const compare::TensorInfo& tensor, const Placement& placement,
                 std::unique_ptr<ByteSource> source)
      : path_(path),
        format_(format),
        type_(tensor.type),
        placement_(placement),
        source_(std::move(source)),
        total_bytes_(*checked_bytes(tensor)) {
    if (placement.strides.empty()) {
      buffer_.resize(std::min<std::uint64_t>(kPieceBytes, total_bytes_));
    } else {
      strided_.emplace(*source_, placement.offset, tensor, placement.strides);
    }
  }

  std::span<const std::byte> next() override {
    return naming_file(path_, format_, [this] { return next_piece(); });
  }

 private:
  std::span<std::byte> next_piece() {
    if (!source_) return {};
    if (done_bytes_ == total_bytes_) {
      source_->finish();
      source_.reset();
      return {};
    }
    const std::span<std::byte> piece = strided_ ? gather_piece() : read_piece();
    if (placement_.big_endian) swap_byte_order(piece, type_);
    done_bytes_ += piece.size();
    return piece;
  }

  std::span<std::byte> read_piece() {
    const auto piece =
        std::span(buffer_).first(std::min<std::uint64_t>(kPieceBytes, total_bytes_ - done_bytes_));
    source_->read(placement_.offset + done_bytes_, piece);
    return piece;
  }

  std::span<std::byte> gather_piece() {
    if (slab_.empty()) slab_ = strided_->next_slab();
    const auto piece = slab_.first(std::min(kPieceBytes, slab_.size()));
    slab_ = slab_.subspan(piece.size());
    return piece;
  }

  const std::filesystem::path& path_;
  std::string_view format_;
  ElementType type_;
  const Placement& placement_;
  std::unique_ptr<ByteSource> source_;
  std::uint64_t total_bytes_;
  std::uint64_t done_bytes_ = 0;
  std::vector<std::byte> buffer_;
  std::optional<StridedReader> strided_;
  std::span<std::byte> slab_;  // the part not yet given out
};

}  // namespace

void require_tensor_count(std::size_t count) {
  if (count > kMaxTensors) refuse("it has more than {} tensors, which is the limit", kMaxTensors);
}

void require_axis_count(std::size_t count) {
  if (count > kMaxAxes) refuse("a tensor has more than {} axes, which is the limit", kMaxAxes);
}

BinaryDump::BinaryDump(const InputFile& file, std::string_view format)
    : open_member([file](std::size_t /*member*/, Access /*access*/) { return file.open(); }),
      path_(file.path()),
      format_(format) {}

std::unique_ptr<compare::ElementStream> BinaryDump::read(std::size_t tensor) const {
  const Placement& placement = placements_.at(tensor);
  return naming_file(path_, format_, [&] {
    auto source =
        open_member(placement.member, placement.strides.empty() ? Access::forward : Access::any_order);
    return std::make_unique<StoredElements>(path_, format_, tensors.at(tensor), placement, std::move(source));
  });
}

void BinaryDump::add(compare::TensorInfo tensor, Placement placement) {
  require_tensor_count(tensors.size() + 1);
  require_axis_count(tensor.shape.size());
  name_bytes_ += tensor.name.size();
  if (name_bytes_ > kMaxNameBytesInAll) {
    refuse("its tensors' names pass the limit of {} bytes in all", kMaxNameBytesInAll);
  }
  if (checked_bytes(tensor) == 0 || is_row_major(tensor.shape, placement.strides))
    placement.strides = Strides();
  tensors.push_back(std::move(tensor));
  placements_.push_back(std::move(placement));
}

void BinaryDump::note(const std::string& text) {
  constexpr std::size_t kMostNotes = 10;
  if (notes.size() > kMostNotes || std::ranges::count(notes, text) > 0) return;
  notes.push_back(notes.size() < kMostNotes ? text : "further notes are left out");
}

void BinaryDump::require_distinct_names() const {
  std::vector<std::string_view> names;
  names.reserve(tensors.size());
  for (const compare::TensorInfo& tensor : tensors) names.emplace_back(tensor.name);
  std::ranges::sort(names);
  const auto repeated = std::ranges::adjacent_find(names);
  if (repeated != names.end()) refuse("two of its tensors have the name {}", in_quotes(*repeated));
}

}  // namespace repro::dumps
