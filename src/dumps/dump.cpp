#include "src/dumps/dump.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>

#include "src/dumps/checkpoint_index.hpp"
#include "src/dumps/faults.hpp"
#include "src/dumps/quoting.hpp"
#include "src/dumps/readers.hpp"
#include "src/dumps/safetensors_format.hpp"
#include "src/dumps/sizes.hpp"
#include "src/dumps/text/text.hpp"

namespace repro::dumps {
namespace {

struct Format {
  std::string_view name;  // as `naming_file` takes it
  void (*read)(BinaryDump&) = nullptr;
  bool lists_in_order = false;  // its tensors have names, and come in the order that they were written
  bool is_newer = false;        // than manifests of version 1
};

void read_raw(BinaryDump& dump) {
  const InputFile& file = dump.file;
  const ReadOptions& options = dump.options;
  if (!options.type)
    throw NotUnderstood("it is in no known format; if it is raw binary, name its type with --dtype");
  const std::uint64_t element_bytes = size_of(*options.type);
  compare::TensorInfo tensor{
      "", *options.type,
      options.shape.value_or(compare::Shape{static_cast<std::int64_t>(file.size() / element_bytes)})};
  if (file.size() == 0 && !options.shape) refuse("it is empty");
  if (checked_bytes(tensor) != file.size()) {
    refuse("its {} bytes are not {} of {}", file.size(), name(tensor.type),
           options.shape ? fmt::format("shape {}", tensor.shape) : "any shape");
  }
  dump.add(std::move(tensor), {});
}

constexpr Format kSafetensors{"a safetensors", read_safetensors};
constexpr Format kNpy{"an npy", read_npy};
constexpr Format kNpz{"an npz", read_npz, true};
constexpr Format kTorch{"a PyTorch", read_torch, true};
constexpr Format kZip{"an npz or PyTorch"};
constexpr Format kLegacyTorch{"a PyTorch", read_legacy_torch, true};
constexpr Format kRaw{"a dump", read_raw};
constexpr Format kText{"a text"};
constexpr Format kJson{"a JSON", read_json, true, true};
constexpr Format kGguf{"a GGUF", read_gguf, true, true};
constexpr Format kOnnx{"an ONNX tensor", read_onnx_tensor, false, true};

std::string extension_of(const std::filesystem::path& path) {
  std::string extension = path.extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

const Format* if_offered(const Format* format, const ReadOptions& options) {
  return format != nullptr && format->is_newer && options.as_manifest_v1 ? nullptr : format;
}

const Format* format_by_name(const std::filesystem::path& path) {
  using Extension = std::pair<std::string_view, const Format*>;
  // clang-format off
  static constexpr auto kExtensions = std::to_array<Extension>({
      {".safetensors", &kSafetensors}, {".npy", &kNpy}, {".npz", &kNpz}, {".pt", &kTorch}, {".pth", &kTorch},
      {".bin", &kRaw}, {".raw", &kRaw}, {".csv", &kText}, {".tsv", &kText}, {".txt", &kText},
      {".json", &kJson}, {".jsonl", &kJson}, {".ndjson", &kJson}, {".gguf", &kGguf}, {".pb", &kOnnx},
  });
  // clang-format on
  const auto* found = std::ranges::find(kExtensions, extension_of(path), &Extension::first);
  return found == kExtensions.end() ? nullptr : found->second;
}

std::string start_of(const InputFile& file) {
  constexpr std::uint64_t kBytes = 512;
  return file.open()->read_string(0, std::min(kBytes, file.size()));
}

const Format* format_by_mark(std::string_view start) {
  if (start.starts_with(kNpyMagic)) return &kNpy;
  if (has_zip_mark(start)) return &kZip;
  if (has_legacy_torch_mark(start)) return &kLegacyTorch;
  if (start.starts_with(kGgufMagic) && start.find('\0') < 8) return &kGguf;
  // safetensors has no mark, but a small length and then a JSON object serve as one.
  std::uint64_t length = 0;
  if (start.size() > sizeof length && start.substr(sizeof length).starts_with("{\"")) {
    std::memcpy(&length, start.data(), sizeof length);
    if (length <= safetensors::kMaxHeaderBytes) return &kSafetensors;
  }
  return nullptr;
}

const Format* choose_format(const InputFile& file, const ReadOptions& options) {
  const std::string start = start_of(file);
  const Format* marked = if_offered(format_by_mark(start), options);
  const Format* named = if_offered(format_by_name(file.path()), options);
  if (named == &kNpz || named == &kTorch) {
    if (marked == &kZip) return named;
    if (marked == nullptr) {
      refuse("{} file is a zip archive, but this one {}", named->name,
             start.empty() ? "is empty" : "starts with " + in_quotes(start.substr(0, 16)));
    }
  }
  if (marked != nullptr) return marked;
  if (named != nullptr) return named;
  if (!options.as_manifest_v1 && starts_like_json(start) && is_json(file)) return &kJson;
  // Such as a program's output. With a type it is raw, unless it is plainly lines of text.
  const auto is_plain = [](unsigned char byte) { return std::isprint(byte) != 0 || std::isspace(byte) != 0; };
  const bool is_text =
      options.type ? std::ranges::all_of(start, is_plain) && start.find_first_of("\n, \t") != start.npos
                   : start.find('\0') == start.npos;
  return is_text ? &kText : &kRaw;
}

}  // namespace

bool is_named_like_json(const std::filesystem::path& path) { return format_by_name(path) == &kJson; }
bool is_named_like_protobuf(const std::filesystem::path& path) { return format_by_name(path) == &kOnnx; }
bool is_named_like_csv(const std::filesystem::path& path) {
  return extension_of(path) == ".csv" || extension_of(path) == ".tsv";
}

bool looks_like_dump(const std::filesystem::path& path, const ReadOptions& options) {
  const Format* format = if_offered(format_by_name(path), options);
  if (format != nullptr && (format != &kRaw || options.type)) return true;
  // PyTorch's files are often named .bin, .ckpt or .pth.tar, and so are others.
  if (format == nullptr && extension_of(path) != ".ckpt" && extension_of(path) != ".tar") return false;
  // Hugging Face's trainer keeps only its settings in this one.
  if (path.filename() == "training_args.bin") return false;
  try {
    return if_offered(format_by_mark(start_of(InputFile(path))), options) != nullptr;
  } catch (const std::runtime_error&) {
    return true;  // so that opening it reports the fault
  }
}

std::unique_ptr<Dump> open_dump(const std::filesystem::path& path, const ReadOptions& options) {
  const InputFile file = naming_file(path, "a dump", [&] { return InputFile(path); });
  const Format* format = naming_file(path, "a dump", [&] { return choose_format(file, options); });
  if (format == &kText) return open_text(path, options);
  if (format == &kJson) {
    if (const auto index = read_checkpoint_index(path)) return open_checkpoint(path, *index, options);
  }

  std::unique_ptr<ZipArchive> archive;
  if (format == &kNpz || format == &kTorch || format == &kZip) {
    archive = naming_file(path, format->name, [&] { return std::make_unique<ZipArchive>(file); });
    format = is_torch_archive(*archive) ? &kTorch : &kNpz;
  }
  auto dump = std::make_unique<BinaryDump>(file, format->name, options);
  dump->archive = std::move(archive);
  dump->order_is_recorded = format->lists_in_order;
  naming_file(path, format->name, [&] {
    format->read(*dump);
    if (format->lists_in_order) dump->require_distinct_names();
  });
  return dump;
}

std::unique_ptr<Dump> open_bytes(const std::filesystem::path& path) {
  const InputFile file = naming_file(path, "a dump", [&] { return InputFile(path); });
  auto dump = std::make_unique<BinaryDump>(file, kRaw.name, ReadOptions{});
  dump->add(bytes_tensor("", file.size(), compare::Role::file), {});
  return dump;
}

}  // namespace repro::dumps
