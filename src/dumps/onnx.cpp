#include <fmt/ranges.h>

#include <array>
#include <protozero/pbf_reader.hpp>

#include "src/dumps/faults.hpp"
#include "src/dumps/readers.hpp"
#include "src/dumps/sizes.hpp"

namespace repro::dumps {
namespace {

// Protobuf's own.
constexpr std::uint64_t kMaxMessageBytes = INT32_MAX;

// clang-format off
enum class TensorField : std::uint8_t {
  dims = 1, data_type = 2, float_data = 4, int32_data = 5, string_data = 6, int64_data = 7, name = 8,
  raw_data = 9, double_data = 10, uint64_data = 11, doc_string = 12, external_data = 13, data_location = 14,
  metadata_props = 16,
};

// By their codes. Those that are none of ours are compared as bits.
constexpr auto kOnnxTypes = std::to_array<std::string_view>({
    "undefined", "f32", "u8", "i8", "u16", "i16", "i32", "i64", "string", "bool", "f16", "f64", "u32", "u64",
    "c64", "c128", "bf16", "e4m3", "e4m3fnuz", "e5m2", "e5m2fnuz", "uint4", "int4", "float4e2m1", "e8m0",
});
// clang-format on

[[noreturn]] void refuse_other_message() { throw NotUnderstood("it is protobuf, but no ONNX tensor"); }

class TensorMessage {
 public:
  explicit TensorMessage(std::string_view bytes) : bytes_(bytes) {
    // The type decides how wide the numbers are, and may come after them.
    for (protozero::pbf_reader fields(bytes.data(), bytes.size()); fields.next();) {
      if (fields.tag() != static_cast<unsigned>(TensorField::data_type)) {
        fields.skip();
        continue;
      }
      require(fields, Wire::varint);
      const std::uint64_t code = fields.get_uint64();
      type_name_ =
          code < kOnnxTypes.size() ? std::string(kOnnxTypes.at(code)) : fmt::format("ONNX type {}", code);
    }
    if (type_name_ == kOnnxTypes[0]) refuse_other_message();
    tensor_.info.type = compare::element_type_named(type_name_).value_or(compare::ElementType::opaque);
    for (protozero::pbf_reader fields(bytes.data(), bytes.size()); fields.next();) read_field(fields);
  }

  void add_to(BinaryDump& dump) {
    compare::TensorInfo& info = tensor_.info;
    if (raw_ && !tensor_.bytes.empty()) reject("it holds its elements twice");
    const std::uint64_t size = raw_ ? raw_->size() : tensor_.bytes.size();
    if (info.type == compare::ElementType::opaque) {
      info.opaque_type = fmt::format("{} {}", type_name_, info.shape);
      info.shape = {static_cast<std::int64_t>(size)};
    }
    if (checked_bytes(info) != size)
      reject("it is {} of shape {}, which does not fit its {} bytes", type_name_, info.shape, size);
    if (!raw_) return dump.add(std::move(tensor_));
    dump.add(std::move(info), {.offset = static_cast<std::uint64_t>(raw_->data() - bytes_.data())});
  }

 private:
  using Wire = protozero::pbf_wire_type;

  static void require(const protozero::pbf_reader& field, Wire wire) {
    if (field.wire_type() != wire) refuse_other_message();
  }

  static std::string_view bytes_of(protozero::pbf_reader& field) {
    require(field, Wire::length_delimited);
    const protozero::data_view view = field.get_view();
    return {view.data(), view.size()};
  }

  // A repeated field comes packed, or one number at a time.
  template <class Take>
  static void for_each_varint(protozero::pbf_reader& field, const Take& take) {
    if (field.wire_type() == Wire::varint) return take(field.get_uint64());
    require(field, Wire::length_delimited);
    for (const std::uint64_t number : field.get_packed_uint64()) take(number);
  }

  void append(std::uint64_t number, std::size_t bytes) {
    tensor_.bytes.append(reinterpret_cast<const char*>(&number), bytes);
  }

  void read_floats(protozero::pbf_reader& field) {
    if (field.wire_type() == Wire::fixed32) return append(field.get_fixed32(), 4);
    if (field.wire_type() == Wire::fixed64) return append(field.get_fixed64(), 8);
    tensor_.bytes += bytes_of(field);
  }

  // Narrow types are stored widened. Those that pack several values to a byte take one number for each byte.
  void read_integers(protozero::pbf_reader& field) {
    const std::size_t bytes = std::min<std::size_t>(size_of(tensor_.info.type), 8);
    for_each_varint(field, [&](std::uint64_t number) {
      const std::int64_t rest = bytes < 8 ? static_cast<std::int64_t>(number) >> 8 * bytes : 0;
      if (rest != 0 && rest != -1) throw NotUnderstood(fmt::format("{} cannot hold {}", type_name_, number));
      append(number, bytes);
    });
  }

  void read_field(protozero::pbf_reader& field) {
    if (field.tag() > UINT8_MAX) refuse_other_message();
    switch (static_cast<TensorField>(field.tag())) {
      case TensorField::dims:
        return for_each_varint(field, [this](std::uint64_t size) {
          tensor_.info.shape.push_back(static_cast<std::int64_t>(size));
          require_axis_count(tensor_.info.shape.size());
        });
      case TensorField::name: tensor_.info.name = bytes_of(field); return;
      case TensorField::raw_data: raw_ = bytes_of(field); return;
      case TensorField::float_data:
      case TensorField::double_data: return read_floats(field);
      case TensorField::int32_data:
      case TensorField::int64_data:
      case TensorField::uint64_data: return read_integers(field);
      case TensorField::string_data: {
        const std::string_view text = bytes_of(field);
        tensor_.bytes += fmt::format("{}:{}\n", text.size(), text);
        return;
      }
      case TensorField::external_data: refuse("its elements are in another file; save them within it");
      case TensorField::data_type:
      case TensorField::data_location:
      case TensorField::doc_string:
      case TensorField::metadata_props: return field.skip();
    }
    refuse_other_message();
  }

  std::string_view bytes_;
  std::string type_name_{kOnnxTypes[0]};
  HeldTensor tensor_;
  std::optional<std::string_view> raw_;
};

}  // namespace

void read_onnx_tensor(BinaryDump& dump) {
  if (dump.file.size() > kMaxMessageBytes)
    refuse("it has {} bytes, and protobuf's limit is {}", dump.file.size(), kMaxMessageBytes);
  try {
    TensorMessage(Snapshot(dump.file).bytes()).add_to(dump);
  } catch (const protozero::exception& error) {
    reject("it is not valid protobuf: {}", error.what());
  }
}

}  // namespace repro::dumps
