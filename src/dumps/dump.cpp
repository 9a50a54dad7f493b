#include "src/dumps/dump.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>

#include "src/dumps/faults.hpp"
#include "src/dumps/npy.hpp"
#include "src/dumps/safetensors.hpp"
#include "src/dumps/safetensors_format.hpp"
#include "src/dumps/sizes.hpp"
#include "src/dumps/text.hpp"

namespace repro::dumps {
namespace {

using namespace std::string_view_literals;

enum class Format : std::uint8_t { safetensors, npy, npz, torch, raw, text };

// In the order of Format, as `naming_file` takes them.
constexpr auto kFormatNames =
    std::to_array<std::string_view>({kSafetensorsFormat, "an npy", "an npz", "a PyTorch", "a raw", "a text"});

std::optional<Format> format_by_name(const std::filesystem::path& path) {
  using enum Format;
  using Extension = std::pair<std::string_view, Format>;
  // clang-format off
  static constexpr auto kExtensions = std::to_array<Extension>({
      {".safetensors", safetensors}, {".npy", npy}, {".npz", npz}, {".pt", torch}, {".pth", torch},
      {".bin", raw}, {".raw", raw}, {".csv", text}, {".tsv", text}, {".txt", text},
  });
  // clang-format on
  std::string extension = path.extension();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const auto* found = std::ranges::find(kExtensions, extension, &Extension::first);
  return found == kExtensions.end() ? std::nullopt : std::optional(found->second);
}

std::string start_of(const InputFile& file) {
  constexpr std::uint64_t kBytes = 512;
  return file.open()->read_string(0, std::min(kBytes, file.size()));
}

std::optional<Format> format_by_mark(std::string_view start) {
  if (start.starts_with(kNpyMagic)) return Format::npy;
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
  if (const auto marked = format_by_mark(start)) return *marked;
  if (const auto named = format_by_name(file.path())) return *named;
  // Such as a program's output. With a type it is raw, unless it is plainly lines of text.
  const auto is_plain = [](unsigned char byte) { return std::isprint(byte) != 0 || std::isspace(byte) != 0; };
  const bool is_text =
      options.type ? std::ranges::all_of(start, is_plain) && start.find_first_of("\n, \t") != start.npos
                   : start.find('\0') == start.npos;
  return is_text ? Format::text : Format::raw;
}

void read_raw(const InputFile& file, const ReadOptions& options, BinaryDump& dump) {
  if (!options.type) refuse("it is in no known format; if it is raw binary, name its type with --dtype");
  const std::uint64_t element_bytes = size_of(*options.type);
  compare::TensorInfo tensor{
      "", *options.type,
      options.shape.value_or(compare::Shape{static_cast<std::int64_t>(file.size() / element_bytes)})};
  if (file.size() == 0 && !options.shape) refuse("it is empty");
  if (checked_bytes(tensor) != file.size()) {
    refuse("its {} bytes are not {} of {}", file.size(), name(tensor.type),
           options.shape ? fmt::format("shape [{}]", fmt::join(tensor.shape, ", ")) : "any shape");
  }
  dump.add(std::move(tensor), {});
}

}  // namespace

bool looks_like_dump(const std::filesystem::path& path, const ReadOptions& options) {
  const std::optional<Format> format = format_by_name(path);
  if (format != Format::raw) return format.has_value();
  if (options.type) return true;
  // PyTorch's files are often named .bin. Hugging Face's trainer keeps only its settings in this one.
  if (path.filename() == "training_args.bin") return false;
  try {
    return format_by_mark(start_of(InputFile(path))).has_value();
  } catch (const std::runtime_error&) {
    return true;  // so that opening it reports the fault
  }
}

std::unique_ptr<Dump> open_dump(const std::filesystem::path& path, const ReadOptions& options) {
  const InputFile file = naming_file(path, "a dump", [&] { return InputFile(path); });
  const Format format = naming_file(path, "a dump", [&] { return choose_format(file, options); });
  if (format == Format::text) return open_text(path, options);
  const std::string_view format_name = kFormatNames.at(static_cast<std::size_t>(format));
  auto dump = std::make_unique<BinaryDump>(file, format_name);
  naming_file(path, format_name, [&] {
    switch (format) {
      case Format::safetensors: return read_safetensors(file, *dump);
      case Format::npy: return read_npy(file, options, *dump);
      case Format::raw: return read_raw(file, options, *dump);
      default: refuse("zip archives are not supported");
    }
  });
  return dump;
}

}  // namespace repro::dumps
