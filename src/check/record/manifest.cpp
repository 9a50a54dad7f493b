#include "src/check/record/manifest.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "src/compare/describe.hpp"
#include "src/dumps/faults.hpp"
#include "src/dumps/quoting.hpp"
#include "src/dumps/storage/byte_source.hpp"
#include "src/support/hash.hpp"
#include "src/support/output_file.hpp"

namespace repro::check {
namespace {

using dumps::in_quotes;
using dumps::refuse;
using dumps::reject;
using nlohmann::json;

constexpr std::string_view kFormat = "repro-check manifest";
constexpr int kVersion = 2;
constexpr std::size_t kMaxMegabytes = 32;
constexpr std::size_t kHashDigits = 32;
// In the order of compare::Role.
constexpr auto kRoles = std::to_array<std::string_view>(
    {"tensor", "labels", "value", "file", "metadata", "digits", "header", "remark"});

// JSON strings hold only UTF-8, so other text becomes an array of its bytes.
std::string write_text(const std::string& text) {
  const std::vector<unsigned char> bytes(text.begin(), text.end());
  return dumps::json_string(text).value_or(fmt::format("[{}]", fmt::join(bytes, ", ")));
}

std::string write_texts(const std::vector<std::string>& texts) {
  std::vector<std::string> written(texts.size());
  std::ranges::transform(texts, written.begin(), write_text);
  return fmt::format("[{}]", fmt::join(written, ", "));
}

std::string write_tensor(const HashedTensor& tensor) {
  const compare::TensorInfo& info = tensor.stored.info;
  const std::string& file = tensor.stored.file_key;
  std::string more;
  if (info.type == compare::ElementType::opaque) more += R"(, "opaque": true)";
  if (info.role != compare::Role::tensor)
    more += fmt::format(R"(, "role": "{}")", kRoles.at(static_cast<std::size_t>(info.role)));
  if (!info.keys.empty()) more += fmt::format(R"(, "keys": {})", write_text(info.keys));
  if (info.is_title) more += R"(, "title": true)";
  if (info.role == compare::Role::header)
    more += fmt::format(R"(, "columns": {})", write_text(tensor.stored.header));
  return fmt::format(R"(    {{{}"name": {}, "type": {}, "shape": [{}], "xxh128": "{}"{}}})",
                     file.empty() ? "" : fmt::format(R"("file": {}, )", write_text(file)),
                     write_text(tensor.stored.name_in_file()), write_text(std::string(info.type_name())),
                     fmt::join(info.shape, ", "), tensor.hash, more);
}

std::string read_text(const json& value) {
  if (!value.is_array()) return value.get<std::string>();
  const auto bytes = value.get<std::vector<unsigned char>>();
  return {bytes.begin(), bytes.end()};
}

std::vector<std::string> read_texts(const json& object, const char* key) {
  std::vector<std::string> texts;
  if (!object.contains(key)) return texts;
  for (const json& value : object.at(key)) texts.push_back(read_text(value));
  return texts;
}

compare::ElementType read_type(const json& value) {
  const auto name = value.get<std::string>();
  const auto type = compare::element_type_named(name);
  if (!type) reject("there is no type {}", in_quotes(name));
  return *type;
}

compare::Shape read_shape(const json& value) {
  const auto is_size = [](const json& size) {
    return size.is_number_unsigned() && size.get<std::int64_t>() >= 0;
  };
  if (!value.is_array() || !std::all_of(value.begin(), value.end(), is_size))
    reject("a shape is not a list of sizes");
  return value.get<compare::Shape>();
}

std::string read_hash(const json& value) {
  auto hash = value.get<std::string>();
  if (hash.size() != kHashDigits || hash.find_first_not_of("0123456789abcdef") != std::string::npos) {
    reject("the hash {} is not {} hexadecimal digits", in_quotes(hash), kHashDigits);
  }
  return hash;
}

HashedTensor read_tensor(const json& entry) {
  HashedTensor tensor;
  std::string& file = tensor.stored.file_key;
  if (entry.contains("file")) file = read_text(entry.at("file"));
  compare::TensorInfo& info = tensor.stored.info;
  const bool is_opaque = entry.value("opaque", false);
  const auto* role = std::ranges::find(kRoles, entry.value("role", "tensor"));
  if (role == kRoles.end()) reject("there is no role {}", in_quotes(entry.value("role", "")));
  info = {name_in_run(file, read_text(entry.at("name"))),
          is_opaque ? compare::ElementType::opaque : read_type(entry.at("type")),
          read_shape(entry.at("shape")), static_cast<compare::Role>(role - kRoles.begin()),
          is_opaque ? read_text(entry.at("type")) : ""};
  if (info.role == compare::Role::header) tensor.stored.header = read_text(entry.at("columns"));
  if (entry.contains("keys")) info.keys = read_text(entry.at("keys"));
  info.is_title = entry.value("title", false);
  tensor.hash = read_hash(entry.at("xxh128"));
  return tensor;
}

std::vector<HashedTensor> read_tensors(const json& entries) {
  if (!entries.is_array() || entries.empty()) reject("it lists no tensors");
  std::vector<HashedTensor> tensors;
  std::set<std::string> names;
  std::map<std::string, int> per_file;
  for (const json& entry : entries) {
    const StoredTensor& stored = tensors.emplace_back(read_tensor(entry)).stored;
    if (!names.insert(stored.info.name).second) reject("it lists {} twice", in_quotes(stored.info.name));
    per_file[stored.file_key] += stored.info.is_array() ? 1 : 0;
  }
  for (auto& [stored, hash] : tensors) {
    const bool is_all = stored.info.role == compare::Role::value && stored.name_in_file().empty();
    stored.alone_in_file = is_all || (stored.info.is_array() && per_file[stored.file_key] == 1);
  }
  return tensors;
}

Manifest read_document(const json& document) {
  if (!document.contains("format") || document.at("format") != kFormat)
    reject(R"(its "format" is not "{}")", kFormat);
  const json& version = document.at("version");
  if (!version.is_number_unsigned() || version == 0) reject("its version is not a positive integer");
  if (version > kVersion) {
    refuse("it is a manifest of version {}, and this repro-check reads up to version {}. Use a later release",
           version.get<std::uint64_t>(), kVersion);
  }
  Manifest manifest;
  manifest.read.as_manifest_v1 = version == 1;
  manifest.library_version = document.at("library").get<std::string>();
  for (const auto& [key, value] : document.at("machine").items()) manifest.machine[key] = read_text(value);
  if (document.contains("dtype")) manifest.read.type = read_type(document.at("dtype"));
  if (document.contains("shape")) manifest.read.shape = read_shape(document.at("shape"));
  manifest.filter = {read_texts(document, "only"), read_texts(document, "ignore")};
  manifest.tensors = read_tensors(document.at("tensors"));
  return manifest;
}

// A tree takes many times the memory of its text, so what is far deeper than a manifest is refused first.
void require_shallow(std::string_view text) {
  constexpr int kMaxDepth = 16;
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    in_string ^= text[at] == '"';
    if (!in_string)
      depth += text[at] == '[' || text[at] == '{' ? 1 : text[at] == ']' || text[at] == '}' ? -1 : 0;
    if (depth > kMaxDepth) reject("it nests more than {} deep", kMaxDepth);
    if (!in_string && depth == 1 && text[at] == '[') reject("it is not a JSON object");
  }
}

}  // namespace

NameFilter without_manifest(NameFilter filter, const std::filesystem::path& manifest,
                            const std::filesystem::path& dumps) {
  std::error_code error;
  const std::filesystem::path within =
      std::filesystem::relative(std::filesystem::absolute(manifest), dumps, error);
  if (!within.empty() && *within.begin() != "..") filter.ignore.push_back(within);
  return filter;
}

std::string hash_of(TensorSet& set, const StoredTensor& tensor, Progress& progress) {
  progress.begin_tensor();
  support::Hash hash;
  const auto stream = progress.watch(set.read(tensor));
  for (auto piece = stream->next(); !piece.empty(); piece = stream->next()) hash.add(piece);
  return hash.hex();
}

void write_manifest(const std::filesystem::path& path, Manifest manifest) {
  std::ranges::sort(manifest.tensors, natural_less,
                    [](const HashedTensor& tensor) -> std::string_view { return tensor.stored.info.name; });
  std::string text = "{\n";
  const auto add = [&text](std::string_view key, const std::string& value) {
    text += fmt::format("  \"{}\": {},\n", key, value);
  };
  add("format", write_text(std::string(kFormat)));
  add("version", std::to_string(kVersion));
  add("library", write_text(manifest.library_version));
  std::vector<std::string> machine;
  for (const auto& [key, value] : manifest.machine)
    machine.push_back(fmt::format("\"{}\": {}", key, write_text(value)));
  add("machine", fmt::format("{{{}}}", fmt::join(machine, ", ")));
  if (manifest.read.type) add("dtype", fmt::format("\"{}\"", name(*manifest.read.type)));
  if (manifest.read.shape) add("shape", fmt::format("{}", *manifest.read.shape));
  if (!manifest.filter.only.empty()) add("only", write_texts(manifest.filter.only));
  if (!manifest.filter.ignore.empty()) add("ignore", write_texts(manifest.filter.ignore));
  std::vector<std::string> lines(manifest.tensors.size());
  std::ranges::transform(manifest.tensors, lines.begin(), write_tensor);
  text += fmt::format("  \"tensors\": [\n{}\n  ]\n}}\n", fmt::join(lines, ",\n"));
  if (text.size() > kMaxMegabytes << 20) {
    refuse("cannot write {}: it would pass the limit of {} MB. Record fewer tensors in each", path.string(),
           kMaxMegabytes);
  }
  support::write_file(path, {std::as_bytes(std::span(text))});
}

Manifest read_manifest(const std::filesystem::path& path) {
  return dumps::naming_file(path, "a manifest", [&] {
    const dumps::InputFile file(path);
    if (file.size() > kMaxMegabytes << 20) reject("it is larger than the limit of {} MB", kMaxMegabytes);
    try {
      const std::string text = file.open()->read_string(0, file.size());
      require_shallow(text);
      return read_document(json::parse(text));
    } catch (const json::exception& error) {
      constexpr std::size_t kShownBytes = 200;
      const std::string_view message = error.what();  // after a code in brackets
      reject("{}", compare::printable(message.substr(message.find("] ") + 2, kShownBytes)));
    }
  });
}

}  // namespace repro::check
