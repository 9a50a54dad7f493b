#include "src/dumps/storage/binary_dump.hpp"

#include <algorithm>

#include "src/compare/long_double.hpp"
#include "src/compare/streams.hpp"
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
  StoredElements(const BinaryDump& dump, const compare::TensorInfo& tensor, const Placement& placement)
      : dump_(dump), type_(tensor.type), placement_(placement), total_bytes_(*checked_bytes(tensor)) {
    const Access access = placement.strides.empty() ? Access::forward : Access::any_order;
    source_ = dump.archive ? dump.archive->open(placement.member, access) : dump.file.open();
    if (access == Access::any_order) strided_.emplace(*source_, placement.offset, tensor, placement.strides);
  }

  std::span<const std::byte> next() override {
    return naming_file(dump_.file.path(), dump_.format, [this] { return next_piece(); });
  }

  bool clears_padding = false;  // of long doubles

 private:
  std::span<std::byte> next_piece() {
    if (done_bytes_ == total_bytes_) {
      if (source_) std::exchange(source_, nullptr)->finish();
      return {};
    }
    if (slab_.empty()) slab_ = next_slab();
    const auto piece = slab_.first(std::min(kPieceBytes, slab_.size()));
    slab_ = slab_.subspan(piece.size());
    if (placement_.big_endian) swap_byte_order(piece, type_);
    if (clears_padding) compare::clear_padding(piece);
    done_bytes_ += piece.size();
    return piece;
  }

  std::span<std::byte> next_slab() {
    if (strided_) return strided_->next_slab();
    buffer_.resize(std::min<std::uint64_t>(kPieceBytes, total_bytes_ - done_bytes_));
    source_->read(placement_.offset + done_bytes_, buffer_);
    return buffer_;
  }

  const BinaryDump& dump_;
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

compare::TensorInfo bytes_tensor(std::string name, std::uint64_t size, compare::Role role) {
  return {std::move(name), ElementType::opaque, {static_cast<std::int64_t>(size)}, role, "u8"};
}

void make_opaque(compare::TensorInfo& tensor, Placement& placement, std::string_view type,
                 std::int64_t element_bytes) {
  tensor.type = ElementType::opaque;
  tensor.opaque_type = type;
  if (element_bytes == 1) return;
  if (!placement.strides.empty()) {
    for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      // Only an axis that is never stepped along can have a stride that would overflow.
      const bool is_stepped = tensor.shape[axis] > 1 && checked_size(tensor.shape, 1) != 0;
      placement.strides[axis] *= is_stepped ? element_bytes : 0;
    }
    placement.strides.push_back(1);
  }
  tensor.shape.push_back(element_bytes);
}

BinaryDump::BinaryDump(InputFile its_file, std::string_view its_format, ReadOptions its_options)
    : file(std::move(its_file)), format(its_format), options(std::move(its_options)) {
  version = file.version();
}

std::unique_ptr<compare::ElementStream> BinaryDump::read(std::size_t tensor) const {
  const Placement& placement = placements_.at(tensor);
  if (placement.held) return std::make_unique<compare::MemoryStream>(placement.held->bytes);
  const auto open = [&] { return std::make_unique<StoredElements>(*this, tensors.at(tensor), placement); };
  auto elements = naming_file(file.path(), format, open);
  if (tensors[tensor].type == ElementType::long_double && !options.as_manifest_v1)
    elements->clears_padding = compare::has_padding(*naming_file(file.path(), format, open));
  return elements;
}

std::unique_ptr<compare::ElementStream> BinaryDump::read_written_as(std::size_t tensor) const {
  const std::shared_ptr<const HeldTensor>& held = placements_.at(tensor).held;
  if (!held || held->written_as.empty()) return nullptr;
  return std::make_unique<compare::MemoryStream>(held->written_as);
}

void BinaryDump::add(HeldTensor tensor) {
  compare::TensorInfo info = std::move(tensor.info);
  add(std::move(info), {.held = std::make_shared<HeldTensor>(std::move(tensor))});
}

void BinaryDump::add(compare::TensorInfo tensor, Placement placement) {
  require_tensor_count(tensors.size() + 1);
  require_axis_count(tensor.shape.size());
  constexpr std::size_t kKeyBytesForEachOfAName = 8;  // for quotes and escapes
  name_bytes_ += std::max(tensor.name.size(), tensor.keys.size() / kKeyBytesForEachOfAName);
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
  for (const compare::TensorInfo& tensor : tensors) {
    if (!options.as_manifest_v1 || tensor.role == compare::Role::tensor) names.emplace_back(tensor.name);
  }
  std::ranges::sort(names);
  const auto repeated = std::ranges::adjacent_find(names);
  if (repeated != names.end()) refuse("two of its tensors have the name {}", in_quotes(*repeated));
}

}  // namespace repro::dumps
