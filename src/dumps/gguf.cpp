#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "src/dumps/faults.hpp"
#include "src/dumps/quoting.hpp"
#include "src/dumps/readers.hpp"
#include "src/dumps/sizes.hpp"
#include "src/dumps/values/value_tree.hpp"

namespace repro::dumps {
namespace {

constexpr std::uint64_t kMaxGgufHeaderBytes = 256 << 20;

struct GgmlType {
  std::uint32_t code;
  std::string_view name;  // one of ours, unless it is quantised
  std::int64_t block_elements, block_bytes;
};

// clang-format off
constexpr auto kGgmlTypes = std::to_array<GgmlType>({
    {0, "f32", 1, 4}, {1, "f16", 1, 2}, {28, "f64", 1, 8}, {30, "bf16", 1, 2},
    {24, "i8", 1, 1}, {25, "i16", 1, 2}, {26, "i32", 1, 4}, {27, "i64", 1, 8},
    {2, "Q4_0", 32, 18}, {3, "Q4_1", 32, 20}, {6, "Q5_0", 32, 22}, {7, "Q5_1", 32, 24}, {8, "Q8_0", 32, 34},
    {10, "Q2_K", 256, 84}, {11, "Q3_K", 256, 110}, {12, "Q4_K", 256, 144}, {13, "Q5_K", 256, 176},
    {14, "Q6_K", 256, 210}, {15, "Q8_K", 256, 292}, {16, "IQ2_XXS", 256, 66}, {17, "IQ2_XS", 256, 74},
    {18, "IQ3_XXS", 256, 98}, {19, "IQ1_S", 256, 50}, {20, "IQ4_NL", 32, 18}, {21, "IQ3_S", 256, 110},
    {22, "IQ2_S", 256, 82}, {23, "IQ4_XS", 256, 136}, {29, "IQ1_M", 256, 56}, {34, "TQ1_0", 256, 54},
    {35, "TQ2_0", 256, 66}, {39, "MXFP4", 32, 17}, {40, "NVFP4", 64, 36}, {41, "Q1_0", 128, 18},
});
// clang-format on

// Takes the header's fields in order.
class GgufCursor {
 public:
  explicit GgufCursor(const InputFile& file) : source_(file.open()), size_(file.size()) {}

  // Valid until the next call.
  std::string_view take(std::uint64_t count) {
    if (count > size_ - position) reject("it ends within its header, after {} bytes", size_);
    if (position + count > kMaxGgufHeaderBytes)
      refuse("its header passes the limit of {} bytes", kMaxGgufHeaderBytes);
    if (count > unread_.size())
      unread_ = buffer_ =
          source_->read_string(position, std::clamp<std::uint64_t>(kPieceBytes, count, size_ - position));
    position += count;
    return std::exchange(unread_, unread_.substr(count)).substr(0, count);
  }

  template <class Number>
  Number number() {
    Number value{};
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string_view string() { return take(number<std::uint64_t>()); }

  std::uint64_t position = 0;

 private:
  std::unique_ptr<ByteSource> source_;
  std::uint64_t size_;
  std::string buffer_;
  std::string_view unread_;
};

using ReadValue = void (*)(GgufCursor& header, ValueTree& values);
ReadValue read_value_type(GgufCursor& header);

template <class Number>
void read_number(GgufCursor& header, ValueTree& values) {
  if constexpr (std::is_integral_v<Number>) {
    values.add_integer(header.number<Number>());
  } else {
    values.add_real(header.number<Number>());
  }
}
void read_boolean(GgufCursor& header, ValueTree& values) { values.add_boolean(header.take(1)[0] != 0); }
void read_string(GgufCursor& header, ValueTree& values) { values.add_string(header.string()); }

void read_array(GgufCursor& header, ValueTree& values) {
  const ReadValue read_item = read_value_type(header);
  values.begin_list();
  for (auto left = header.number<std::uint64_t>(); left > 0; --left) read_item(header, values);
  values.end();
}

ReadValue read_value_type(GgufCursor& header) {
  // clang-format off
  static constexpr auto kByCode = std::to_array<ReadValue>({
      read_number<std::uint8_t>, read_number<std::int8_t>, read_number<std::uint16_t>, read_number<std::int16_t>,
      read_number<std::uint32_t>, read_number<std::int32_t>, read_number<float>, read_boolean, read_string,
      read_array, read_number<std::uint64_t>, read_number<std::int64_t>, read_number<double>});
  // clang-format on
  const auto code = header.number<std::uint32_t>();
  if (code >= kByCode.size()) reject("a value has the unknown type {}", code);
  return kByCode[code];
}

// Returns the alignment of the tensors, which says how they are stored and not what they hold.
std::uint64_t read_metadata(GgufCursor& header, std::uint64_t count, ValueTree& values) {
  std::uint32_t alignment = 32;
  values.begin_map();
  for (; count > 0; --count) {
    const std::string key(header.string());
    const ReadValue read_value = read_value_type(header);
    if (key == "general.alignment" && read_value == read_number<std::uint32_t>) {
      alignment = header.number<std::uint32_t>();
    } else {
      values.add_key(key);
      read_value(header, values);
    }
  }
  values.end();
  if (alignment == 0) reject("its alignment is 0");
  return alignment;
}

struct GgufTensor {
  compare::TensorInfo info;
  std::uint32_t type = 0;
  std::uint64_t offset = 0;  // from the start of the data
};

GgufTensor read_description(GgufCursor& header) {
  GgufTensor tensor;
  tensor.info.name = header.string();
  const auto axes = header.number<std::uint32_t>();
  require_axis_count(axes);
  // ggml lists the innermost axis first.
  for (std::uint32_t axis = 0; axis < axes; ++axis)
    tensor.info.shape.insert(tensor.info.shape.begin(), header.number<std::int64_t>());
  tensor.type = header.number<std::uint32_t>();
  tensor.offset = header.number<std::uint64_t>();
  return tensor;
}

// `room` is the bytes up to the next tensor. A quantised row becomes a row of its bytes.
void settle_type(GgufTensor& tensor, std::uint64_t room, std::uint64_t alignment) {
  compare::TensorInfo& info = tensor.info;
  const compare::Shape stated = info.shape;
  const auto* type = std::ranges::find(kGgmlTypes, tensor.type, &GgmlType::code);
  info.type = compare::ElementType::opaque;
  if (type == kGgmlTypes.end()) {
    info.opaque_type = fmt::format("ggml type {} {}", tensor.type, stated);
    info.shape = {static_cast<std::int64_t>(room)};
    return;
  }
  bool fits = true;
  if (type->block_elements == 1) {
    info.type = compare::element_type_named(type->name).value();
  } else {
    info.opaque_type = type->name;
    fits =
        !stated.empty() && stated.back() % type->block_elements == 0 &&
        !__builtin_mul_overflow(stated.back() / type->block_elements, type->block_bytes, &info.shape.back());
  }
  // More than padding would be content that nothing describes.
  const std::optional<std::uint64_t> bytes = checked_bytes(info);
  if (!fits || !bytes || (*bytes > 0 && (*bytes > room || room - *bytes >= alignment))) {
    reject("tensor {} is {} of shape {}, which does not fit its {} bytes", in_quotes(info.name), type->name,
           stated, room);
  }
}

}  // namespace

void read_gguf(BinaryDump& dump) {
  GgufCursor header(dump.file);
  if (const auto magic = header.take(kGgufMagic.size()); magic != kGgufMagic)
    reject("it starts with {}", in_quotes(magic));
  if (const auto version = header.number<std::uint32_t>(); version != 2 && version != 3)
    refuse("its GGUF version is {}, but only little-endian files of version 2 or 3 are read", version);
  const auto tensor_count = header.number<std::uint64_t>();
  require_tensor_count(tensor_count);
  ValueTree metadata;
  const std::uint64_t alignment = read_metadata(header, header.number<std::uint64_t>(), metadata);
  std::vector<GgufTensor> tensors;
  while (tensors.size() < tensor_count) tensors.push_back(read_description(header));

  const std::uint64_t start =
      std::min((header.position + alignment - 1) / alignment * alignment, dump.file.size());
  std::vector<std::uint64_t> bounds{dump.file.size() - start};
  for (const GgufTensor& tensor : tensors) {
    if (tensor.offset > bounds[0])
      reject("tensor {} starts past the end of the file", in_quotes(tensor.info.name));
    if (checked_size(tensor.info.shape, 1) != 0) bounds.push_back(tensor.offset);
  }
  std::ranges::sort(bounds);
  if (bounds[0] > 0) reject("{} bytes of its data belong to no tensor", bounds[0]);
  if (std::ranges::adjacent_find(bounds) != bounds.end()) reject("its tensors overlap, or it is cut short");
  for (GgufTensor& tensor : tensors) {
    const auto next = std::ranges::upper_bound(bounds, tensor.offset);
    settle_type(tensor, next == bounds.end() ? 0 : *next - tensor.offset, alignment);
    dump.add(std::move(tensor.info), {.offset = start + tensor.offset});
  }
  metadata.add_to(dump, {.role = compare::Role::metadata});
}

}  // namespace repro::dumps
