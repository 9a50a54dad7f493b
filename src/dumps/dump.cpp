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
#include "src/dumps/safetensors.hpp"
#include "src/dumps/safetensors_format.hpp"
#include "src/dumps/sizes.hpp"
#include "src/dumps/text/text.hpp"

namespace repro::dumps {
namespace {

enum class Format : std::uint8_t {
  safetensors,
  npy,
  npz,
  torch,
  zip,
  legacy_torch,
  raw,
  text,
  json,
  gguf,
  onnx
};

// As `naming_file` takes it.
std::string_view name_of(Format format) {
  switch (format) {
    case Format::safetensors: return kSafetensorsFormat;
    case Format::npy: return "an npy";
    case Format::npz: return "an npz";
    case Format::legacy_torch:
    case Format::torch: return "a PyTorch";
    case Format::zip: return "an npz or PyTorch";
    case Format::json: return "a JSON";
    case Format::gguf: return "a GGUF";
    case Format::onnx: return "an ONNX tensor";
    default: return "a dump";
  }
}

std::string extension_of(const std::filesystem::path& path) {
  std::string extension = path.extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

std::optional<Format> if_offered(std::optional<Format> format, const ReadOptions& options) {
  const bool is_newer = format == Format::json || format == Format::gguf || format == Format::onnx;
  return options.as_manifest_v1 && is_newer ? std::nullopt : format;
}

std::optional<Format> format_by_name(const std::filesystem::path& path) {
  using enum Format;
  using Extension = std::pair<std::string_view, Format>;
  // clang-format off
  static constexpr auto kExtensions = std::to_array<Extension>({
      {".safetensors", safetensors}, {".npy", npy}, {".npz", npz}, {".pt", torch}, {".pth", torch},
      {".bin", raw}, {".raw", raw}, {".csv", text}, {".tsv", text}, {".txt", text},
      {".json", json}, {".jsonl", json}, {".ndjson", json}, {".gguf", gguf}, {".pb", onnx},
  });
  // clang-format on
  const auto* found = std::ranges::find(kExtensions, extension_of(path), &Extension::first);
  return found == kExtensions.end() ? std::nullopt : std::optional(found->second);
}

std::string start_of(const InputFile& file) {
  constexpr std::uint64_t kBytes = 512;
  return file.open()->read_string(0, std::min(kBytes, file.size()));
}

std::optional<Format> format_by_mark(std::string_view start) {
  if (start.starts_with(kNpyMagic)) return Format::npy;
  if (has_zip_mark(start)) return Format::zip;
  if (has_legacy_torch_mark(start)) return Format::legacy_torch;
  if (start.starts_with(kGgufMagic) && start.find('\0') < 8) return Format::gguf;
  // safetensors has no mark, but a small length and then a JSON object serve as one.
  std::uint64_t length = 0;
  if (start.size() > sizeof length && start.substr(sizeof length).starts_with("{\"")) {
    std::memcpy(&length, start.data(), sizeof length);
    if (length <= safetensors::kMaxHeaderBytes) return Format::safetensors;
  }
  return std::nullopt;
}

Format choose_format(const InputFile& file, const ReadOptions& options) {
  const std::string start = start_of(file);
  const std::optional<Format> marked = if_offered(format_by_mark(start), options);
  const std::optional<Format> named = if_offered(format_by_name(file.path()), options);
  if (named == Format::npz || named == Format::torch) {
    if (marked == Format::zip) return *named;
    if (!marked) {
      refuse("{} file is a zip archive, but this one {}", name_of(*named),
             start.empty() ? "is empty" : "starts with " + in_quotes(start.substr(0, 16)));
    }
  }
  if (marked) return *marked;
  if (named) return *named;
  if (!options.as_manifest_v1 && starts_like_json(start) && is_json(file)) return Format::json;
  // Such as a program's output. With a type it is raw, unless it is plainly lines of text.
  const auto is_plain = [](unsigned char byte) { return std::isprint(byte) != 0 || std::isspace(byte) != 0; };
  const bool is_text =
      options.type ? std::ranges::all_of(start, is_plain) && start.find_first_of("\n, \t") != start.npos
                   : start.find('\0') == start.npos;
  return is_text ? Format::text : Format::raw;
}

void read_raw(const InputFile& file, const ReadOptions& options, BinaryDump& dump) {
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

}  // namespace

bool is_named_like_json(const std::filesystem::path& path) { return format_by_name(path) == Format::json; }
bool is_named_like_protobuf(const std::filesystem::path& path) {
  return format_by_name(path) == Format::onnx;
}
bool is_named_like_csv(const std::filesystem::path& path) {
  return extension_of(path) == ".csv" || extension_of(path) == ".tsv";
}

bool looks_like_dump(const std::filesystem::path& path, const ReadOptions& options) {
  const std::optional<Format> format = if_offered(format_by_name(path), options);
  if (format && (format != Format::raw || options.type)) return true;
  // PyTorch's files are often named .bin, .ckpt or .pth.tar, and so are others.
  if (!format && extension_of(path) != ".ckpt" && extension_of(path) != ".tar") return false;
  // Hugging Face's trainer keeps only its settings in this one.
  if (path.filename() == "training_args.bin") return false;
  try {
    return if_offered(format_by_mark(start_of(InputFile(path))), options).has_value();
  } catch (const std::runtime_error&) {
    return true;  // so that opening it reports the fault
  }
}

std::unique_ptr<Dump> open_dump(const std::filesystem::path& path, const ReadOptions& options) {
  const InputFile file = naming_file(path, "a dump", [&] { return InputFile(path); });
  Format format = naming_file(path, "a dump", [&] { return choose_format(file, options); });
  if (format == Format::text) return open_text(path, options);
  if (format == Format::json) {
    if (const auto index = read_checkpoint_index(path)) return open_checkpoint(path, *index, options);
  }

  std::shared_ptr<ZipArchive> archive;
  if (format == Format::npz || format == Format::torch || format == Format::zip) {
    archive = naming_file(path, name_of(format), [&] { return std::make_shared<ZipArchive>(file); });
    format = is_torch_archive(*archive) ? Format::torch : Format::npz;
  }
  auto dump = std::make_unique<BinaryDump>(file, name_of(format), options);
  if (archive)
    dump->open_member = [archive](std::size_t member, Access access) {
      return archive->open(member, access);
    };
  naming_file(path, name_of(format), [&] {
    switch (format) {
      case Format::safetensors: return read_safetensors(file, *dump);
      case Format::npy: return read_npy(file, options, *dump);
      case Format::raw: return read_raw(file, options, *dump);
      case Format::onnx: return read_onnx_tensor(file, *dump);
      case Format::json: read_json(file, options, *dump); break;
      case Format::gguf: read_gguf(file, *dump); break;
      case Format::legacy_torch: read_legacy_torch(file, *dump); break;
      case Format::torch: read_torch(*archive, options, *dump); break;
      default: read_npz(*archive, options, *dump);
    }
    dump->require_distinct_names();
    dump->order_is_recorded = true;
  });
  return dump;
}

std::unique_ptr<Dump> open_bytes(const std::filesystem::path& path) {
  const InputFile file = naming_file(path, "a dump", [&] { return InputFile(path); });
  auto dump = std::make_unique<BinaryDump>(file, name_of(Format::raw));
  dump->add(bytes_tensor("", file.size(), compare::Role::file), {});
  return dump;
}

}  // namespace repro::dumps
