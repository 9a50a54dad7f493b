#include <fmt/ranges.h>

#include <charconv>
#include <deque>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "src/dumps/faults.hpp"
#include "src/dumps/quoting.hpp"
#include "src/dumps/readers.hpp"
#include "src/dumps/safetensors_format.hpp"
#include "src/dumps/sizes.hpp"

namespace repro::dumps {
namespace {

using namespace safetensors;
using Json = nlohmann::json;

// A tensor's fields as the header has them. A list that holds anything but counts is left out.
struct Fields {
  std::optional<std::string> dtype;
  std::optional<compare::Shape> shape, offsets;
};

struct Entry {
  compare::TensorInfo tensor;
  std::uint64_t begin, end;  // in bytes, from the end of the header
  std::size_t position = SIZE_MAX;
};

compare::TensorInfo opaque_tensor(const std::string& name, const std::string& dtype,
                                  const compare::Shape& shape, std::int64_t bytes) {
  compare::TensorInfo tensor{name, compare::ElementType::opaque, shape};
  const auto count = static_cast<std::int64_t>(checked_size(shape, 1).value_or(0));
  const bool has_whole_elements = count > 0 && bytes > 0 && bytes % count == 0;
  if (!has_whole_elements) tensor.shape = {bytes};
  Placement row_major;
  make_opaque(tensor, row_major, has_whole_elements ? dtype : fmt::format("{} {}", dtype, shape),
              has_whole_elements ? bytes / count : 1);
  return tensor;
}

// A later release of the format may add types. But a file whose every type is named like none of the
// format's, nor of PyTorch's, is more likely damaged.
void require_a_plausible_type(const std::deque<Entry>& entries) {
  const auto is_plausible = [](const Entry& entry) {
    constexpr auto kFamilies =
        std::to_array<std::string_view>({"f", "bf", "i", "u", "c", "e", "bits", "float", "int", "uint"});
    std::string family =
        entry.tensor.opaque_type.substr(0, entry.tensor.opaque_type.find_first_of("0123456789"));
    for (char& letter : family) letter |= ' ';
    return entry.tensor.type != compare::ElementType::opaque || std::ranges::count(kFamilies, family) > 0;
  };
  if (entries.empty() || std::ranges::any_of(entries, is_plausible)) return;
  reject("tensor {} has the unknown dtype {}", in_quotes(entries[0].tensor.name),
         in_quotes(entries[0].tensor.opaque_type));
}

Entry checked_entry(const std::string& name, const Fields& fields) {
  const auto counts = [&](const std::optional<compare::Shape>& list, const char* field) {
    if (!list) reject("the {} of tensor {} is not a list of whole numbers from 0", field, in_quotes(name));
    return *list;
  };
  if (!fields.dtype) reject("tensor {} has no dtype", in_quotes(name));
  const compare::Shape offsets = counts(fields.offsets, "data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    reject("the data_offsets of tensor {} are not a start and an end", in_quotes(name));
  }
  const std::uint64_t begin = offsets[0];
  const std::uint64_t end = offsets[1];
  compare::Shape shape = counts(fields.shape, "shape");
  const auto* type = std::ranges::find(kFileTypes, *fields.dtype, &FileType::name);
  const std::int64_t bytes = offsets[1] - offsets[0];
  if (type == kFileTypes.end()) return {opaque_tensor(name, *fields.dtype, shape, bytes), begin, end};
  const std::optional<std::uint64_t> bits = checked_size(shape, type->bits);
  if (!bits || *bits % 8 != 0 || std::cmp_not_equal(*bits / 8, bytes)) {
    reject("tensor {} is {} of shape {}, which does not fit its {} bytes", in_quotes(name), type->name, shape,
           bytes);
  }
  if (type->bits < 8) {
    const std::int64_t row_bits = shape.back() * type->bits;
    shape.back() = row_bits / 8;
    if (row_bits % 8 != 0) shape = {bytes};
  }
  return {{name, type->type, shape}, begin, end};
}

// Builds no tree: one would take many times the header's size, and hide a repeated name.
class HeaderParser : public Json::json_sax_t {
 public:
  std::deque<Entry> entries;
  std::map<std::string, std::string> our_metadata;

  bool key(std::string& text) override {
    if (depth_ == 1) name_ = text;
    if (depth_ == 2) field_ = text;
    return true;
  }
  bool start_object(std::size_t /*size*/) override {
    if (depth_ > 1) other_value();
    return enter();
  }
  bool start_array(std::size_t /*size*/) override {
    other_value();
    if (depth_ == 2 && list() != nullptr) list()->emplace();
    return enter();
  }
  bool end_object() override {
    if (--depth_ == 1) end_entry();
    return true;
  }
  bool end_array() override { return --depth_ >= 0; }
  bool number_unsigned(std::uint64_t value) override {
    if (depth_ != 3 || list() == nullptr || !*list() || value > INT64_MAX) return other_value();
    require_axis_count((*list())->size() + 1);
    (*list())->push_back(static_cast<std::int64_t>(value));
    return true;
  }
  bool string(std::string& text) override {
    if (depth_ == 2 && field_ == "dtype") fields_.dtype = text;
    if (depth_ == 2 && name_ == kMetadata && our_metadata.size() < 2 * kMaxTensors &&
        (field_.starts_with(kPositionKey) || field_.starts_with(kTypeKey))) {
      our_metadata[field_] = text;
    }
    return other_value();
  }
  bool null() override { return other_value(); }
  bool boolean(bool /*value*/) override { return other_value(); }
  bool number_integer(std::int64_t /*value*/) override { return other_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return other_value(); }
  bool binary(Json::binary_t& /*value*/) override { return other_value(); }
  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    reject("its header is not valid JSON, at byte {}", kLengthBytes + position - 1);
  }

  bool is_object = true;

 private:
  std::optional<compare::Shape>* list() {
    if (field_ == "shape") return &fields_.shape;
    return field_ == "data_offsets" ? &fields_.offsets : nullptr;
  }

  bool other_value() {
    if (depth_ == 0) is_object = false;
    if (depth_ == 1) end_entry();
    if (depth_ > 1 && list() != nullptr) list()->reset();
    return true;
  }

  bool enter() {
    if (++depth_ > kMaxDepth) reject("its header nests more than {} deep", kMaxDepth);
    return true;
  }

  void end_entry() {
    if (is_object && name_ != kMetadata) {
      require_tensor_count(entries.size() + 1);
      entries.push_back(checked_entry(name_, fields_));
    }
    fields_ = {};
  }

  static constexpr int kMaxDepth = 16;
  int depth_ = 0;
  std::string name_, field_;
  Fields fields_;
};

void check_coverage(const std::deque<Entry>& entries, std::uint64_t data_bytes) {
  std::vector<std::tuple<std::uint64_t, std::uint64_t, std::string_view>> ranges;
  ranges.reserve(entries.size());
  for (const Entry& entry : entries) ranges.emplace_back(entry.begin, entry.end, entry.tensor.name);
  std::ranges::sort(ranges);
  std::uint64_t covered = 0;
  for (const auto& [begin, end, name] : ranges) {
    if (begin != covered) {
      reject("tensor {} starts at byte {} of the data, not at {}", in_quotes(name), begin, covered);
    }
    covered = end;
  }
  if (covered != data_bytes) {
    reject("its header describes {} bytes of data, but {} follow", covered, data_bytes);
  }
}

// Another program may have changed the tensors and kept the metadata, so what no longer fits is ignored.
void apply_metadata(const std::map<std::string, std::string>& metadata, Entry& entry) {
  compare::TensorInfo& tensor = entry.tensor;
  if (const auto found = metadata.find(std::string(kPositionKey) + tensor.name); found != metadata.end()) {
    std::from_chars(found->second.data(), found->second.data() + found->second.size(), entry.position);
  }
  const auto found = metadata.find(std::string(kTypeKey) + tensor.name);
  const auto named = found == metadata.end() ? std::nullopt : compare::element_type_named(found->second);
  if (!named || tensor.shape.empty() || tensor.type == compare::ElementType::opaque) return;
  const FileType& whole = file_type(*named);
  if (whole.parts > 1 && whole.parts == tensor.shape.back() && whole.name == file_type(tensor.type).name) {
    tensor.type = *named;
    tensor.shape.pop_back();
  }
}

}  // namespace

void read_safetensors(BinaryDump& dump) {
  const std::unique_ptr<ByteSource> source = dump.file.open();
  if (dump.file.size() < kLengthBytes) reject("it has only {} bytes", dump.file.size());
  std::uint64_t header_bytes = 0;
  source->read(0, std::as_writable_bytes(std::span(&header_bytes, 1)));
  if (header_bytes > std::min(kMaxHeaderBytes, dump.file.size() - kLengthBytes)) {
    reject("it claims a header of {} bytes, in a file of {} (the limit is {})", header_bytes,
           dump.file.size(), kMaxHeaderBytes);
  }
  HeaderParser header;
  Json::sax_parse(source->read_string(kLengthBytes, header_bytes), &header);
  if (!header.is_object) reject("its header is not a JSON object");

  std::deque<Entry>& entries = header.entries;
  const auto name_of = [](const Entry& entry) -> const std::string& { return entry.tensor.name; };
  std::ranges::sort(entries, {}, name_of);
  if (const auto repeated = std::ranges::adjacent_find(entries, {}, name_of); repeated != entries.end()) {
    reject("the name {} stands twice in its header", in_quotes(repeated->tensor.name));
  }
  require_a_plausible_type(entries);
  const std::uint64_t data_start = kLengthBytes + header_bytes;
  check_coverage(entries, dump.file.size() - data_start);

  for (Entry& entry : entries) apply_metadata(header.our_metadata, entry);
  dump.order_is_recorded = !entries.empty() && std::ranges::count(entries, SIZE_MAX, &Entry::position) == 0;
  if (dump.order_is_recorded) std::ranges::sort(entries, {}, &Entry::position);
  for (Entry& entry : entries) dump.add(std::move(entry.tensor), {.offset = data_start + entry.begin});
}

}  // namespace repro::dumps
