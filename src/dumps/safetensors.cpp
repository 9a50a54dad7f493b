#include "src/dumps/safetensors.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>
#include <set>
#include <stdexcept>

#include "src/support/output_file.hpp"

namespace repro::dumps {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

using Json = nlohmann::json;

constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
constexpr std::uint64_t kLengthBytes = 8;

struct FileType {
  std::string_view name;
  std::uint64_t bits;
  std::optional<DType> dtype = std::nullopt;
};

constexpr auto kFileTypes = std::to_array<FileType>({
    {"F16", 16, DType::f16},
    {"BF16", 16, DType::bf16},
    {"F32", 32, DType::f32},
    {"F64", 64, DType::f64},
    {"C64", 64},
    {"F8_E4M3", 8},
    {"F8_E5M2", 8},
    {"F8_E8M0", 8},
    {"BOOL", 8},
    {"F4", 4},
    {"F8_E4M3FNUZ", 8},
    {"F8_E5M2FNUZ", 8},
    {"F6_E2M3", 6},
    {"F6_E3M2", 6},
    {"I8", 8},
    {"I16", 16},
    {"I32", 32},
    {"I64", 64},
    {"U8", 8},
    {"U16", 16},
    {"U32", 32},
    {"U64", 64},
});

// What is wrong with the file, without its name.
template <class... Arguments>
[[noreturn]] void reject(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...));
}

std::vector<std::int64_t> counts_in(const Json& entry, const char* field, const std::string& name) {
  const auto is_count = [](const Json& value) {
    return value.is_number_unsigned() && value.get<std::int64_t>() >= 0;
  };
  if (!entry.contains(field) || !entry[field].is_array() || !std::ranges::all_of(entry[field], is_count)) {
    reject("the {} of tensor {} is not a list of whole numbers from 0", field, in_quotes(name));
  }
  return entry[field];
}

TensorInfo parse_entry(const std::string& name, const Json& entry) {
  if (!entry.contains("dtype") || !entry["dtype"].is_string()) {
    reject("tensor {} has no dtype", in_quotes(name));
  }
  const std::vector<std::int64_t> offsets = counts_in(entry, "data_offsets", name);
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    reject("the data_offsets of tensor {} are not a start and an end", in_quotes(name));
  }
  TensorInfo info{entry["dtype"], counts_in(entry, "shape", name), static_cast<std::uint64_t>(offsets[0]),
                  static_cast<std::uint64_t>(offsets[1])};
  const auto* type = std::ranges::find(kFileTypes, info.dtype, &FileType::name);
  if (type == kFileTypes.end()) {
    reject("tensor {} has the unknown dtype {}", in_quotes(name), in_quotes(info.dtype));
  }

  std::uint64_t bits = std::ranges::count(info.shape, 0) > 0 ? 0 : type->bits;
  bool overflow = false;
  for (const std::int64_t size : info.shape) overflow |= __builtin_mul_overflow(bits, size, &bits);
  if (overflow || bits % 8 != 0 || bits / 8 != info.end - info.begin) {
    reject("tensor {} is {} of shape [{}], which does not fit its {} bytes", in_quotes(name), info.dtype,
           fmt::join(info.shape, ", "), info.end - info.begin);
  }
  return info;
}

// Visits the header's keys before any tree is built: a repeated name would otherwise hide a tensor.
class RepeatedNameFinder : public Json::json_sax_t {
 public:
  bool key(std::string& name) override {
    if (depth_ == 1 && !names_.insert(name).second) {
      reject("the name {} stands twice in its header", in_quotes(name));
    }
    return true;
  }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }
  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    reject("its header is not valid JSON, at byte {}", kLengthBytes + position - 1);
  }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(std::int64_t /*value*/) override { return true; }
  bool number_unsigned(std::uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(Json::binary_t& /*value*/) override { return true; }

 private:
  bool enter() {
    if (++depth_ > kMaxDepth) reject("its header nests more than {} deep", kMaxDepth);
    return true;
  }

  static constexpr int kMaxDepth = 16;
  int depth_ = 0;
  std::set<std::string> names_;
};

void check_coverage(const std::map<std::string, TensorInfo>& tensors, std::uint64_t data_bytes) {
  std::vector<std::tuple<std::uint64_t, std::uint64_t, const std::string*>> ranges;
  ranges.reserve(tensors.size());
  for (const auto& [name, info] : tensors) ranges.emplace_back(info.begin, info.end, &name);
  std::ranges::sort(ranges);
  std::uint64_t covered = 0;
  for (const auto& [begin, end, name] : ranges) {
    if (begin != covered) {
      reject("tensor {} starts at byte {} of the data, not at {}", in_quotes(*name), begin, covered);
    }
    covered = end;
  }
  if (covered != data_bytes) {
    reject("its header describes {} bytes of data, but {} follow", covered, data_bytes);
  }
}

}  // namespace

std::string in_quotes(const std::string& name) {
  return Json(name).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::optional<DType> TensorInfo::library_dtype() const {
  return std::ranges::find(kFileTypes, dtype, &FileType::name)->dtype;
}

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) : path_(path) {
  std::error_code ignored;
  if (std::filesystem::is_other(path, ignored)) {
    reject("cannot read {}: it must be a regular file, not a pipe or a device", path.string());
  }
  try {
    read_header();
  } catch (const std::system_error& error) {
    reject("cannot read {}: {}", path.string(), error.code().message());
  } catch (const std::runtime_error& error) {
    reject("{} is not a safetensors file, or is damaged: {}", path.string(), error.what());
  }
}

void SafetensorsFile::read_header() {
  const std::uint64_t file_bytes = std::filesystem::file_size(path_);
  file_.open(path_, std::ios::binary);
  if (!file_) throw std::system_error(errno, std::generic_category());
  std::uint64_t header_bytes = 0;
  if (!file_.read(reinterpret_cast<char*>(&header_bytes), kLengthBytes)) {
    reject("it has only {} bytes", file_bytes);
  }
  if (header_bytes > std::min(kMaxHeaderBytes, file_bytes - kLengthBytes)) {
    reject("it claims a header of {} bytes, in a file of {} (the limit is {})", header_bytes, file_bytes,
           kMaxHeaderBytes);
  }
  std::string text(header_bytes, '\0');
  file_.read(text.data(), std::ssize(text));
  data_start_ = kLengthBytes + header_bytes;

  RepeatedNameFinder finder;
  Json::sax_parse(text, &finder);
  const Json header = Json::parse(text);
  if (!header.is_object()) reject("its header is not a JSON object");
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") tensors_.emplace(name, parse_entry(name, entry));
  }
  check_coverage(tensors_, file_bytes - data_start_);
}

const TensorInfo& SafetensorsFile::info(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found != tensors_.end()) return found->second;
  constexpr std::size_t kMostShown = 8;
  std::vector<std::string> names;
  for (const auto& entry : tensors_) {
    names.push_back(names.size() < kMostShown ? in_quotes(entry.first) : "...");
    if (names.size() > kMostShown) break;
  }
  reject("{} has no tensor {}; it has {}", path_.string(), in_quotes(name),
         names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
}

std::vector<std::byte> SafetensorsFile::read(const std::string& name) {
  const TensorInfo& tensor = info(name);
  std::vector<std::byte> bytes(tensor.end - tensor.begin);
  file_.seekg(static_cast<std::streamoff>(data_start_ + tensor.begin));
  if (!file_.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) {
    reject("cannot read tensor {} from {}", in_quotes(name), path_.string());
  }
  return bytes;
}

void write_safetensors(const std::filesystem::path& path, const std::vector<Tensor>& tensors) {
  Json header = Json::object();
  std::vector<std::span<const std::byte>> pieces(2);
  std::size_t offset = 0;
  for (const Tensor& tensor : tensors) {
    header[tensor.name] = {{"dtype", std::ranges::find(kFileTypes, tensor.dtype, &FileType::dtype)->name},
                           {"shape", tensor.shape},
                           {"data_offsets", {offset, offset + tensor.bytes.size()}}};
    offset += tensor.bytes.size();
    pieces.push_back(tensor.bytes);
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');  // so that readers can map the data aligned
  const std::uint64_t length = text.size();
  pieces[0] = std::as_bytes(std::span(&length, 1));
  pieces[1] = std::as_bytes(std::span(text));
  support::write_file(path, pieces);
}

}  // namespace repro::dumps
