#include "src/dumps/safetensors_writer.hpp"

#include <fmt/ranges.h>

#include <set>

#include "src/dumps/faults.hpp"
#include "src/dumps/quoting.hpp"
#include "src/dumps/safetensors_format.hpp"
#include "src/dumps/sizes.hpp"
#include "src/support/output_file.hpp"

namespace repro::dumps {
namespace {

using namespace safetensors;

// The format counts packed values where we count their bytes.
std::optional<compare::Shape> stored_shape(const Tensor& tensor) {
  const FileType& type = file_type(tensor.type);
  compare::Shape shape = tensor.shape;
  if (checked_size(shape, size_of(tensor.type) * 8) != tensor.bytes.size() * 8) return std::nullopt;
  if (type.parts > 1) shape.push_back(type.parts);
  if (type.bits < 8) {
    if (shape.empty() || shape.back() * 8 % type.bits != 0) return std::nullopt;
    shape.back() = shape.back() * 8 / type.bits;
  }
  return shape;
}

std::string header_for(const std::vector<Tensor>& tensors, TensorOrder order) {
  std::vector<std::string> entries, metadata;
  std::set<std::string_view> names = {kMetadata};
  std::size_t offset = 0;
  for (const Tensor& tensor : tensors) {
    const std::optional<std::string> name = json_string(tensor.name);
    if (!name) refuse("the name {} is not UTF-8", in_quotes(tensor.name));
    if (!names.insert(tensor.name).second) refuse("the name {} is taken", in_quotes(tensor.name));
    const std::optional<compare::Shape> shape = stored_shape(tensor);
    if (!shape) {
      refuse("tensor {} is {} of shape {}, which does not fit its {} bytes", in_quotes(tensor.name),
             compare::name(tensor.type), tensor.shape, tensor.bytes.size());
    }
    const auto record = [&](std::string_view key, const auto& value) {
      metadata.push_back(fmt::format(R"({}:"{}")", *json_string(std::string(key) + tensor.name), value));
    };
    const FileType& type = file_type(tensor.type);
    if (order == TensorOrder::recorded) record(kPositionKey, entries.size());
    if (type.parts > 1) record(kTypeKey, compare::name(tensor.type));
    entries.push_back(fmt::format(R"({}:{{"data_offsets":[{},{}],"dtype":"{}","shape":[{}]}})", *name, offset,
                                  offset + tensor.bytes.size(), type.name, fmt::join(*shape, ",")));
    offset += tensor.bytes.size();
  }
  if (!metadata.empty())
    entries.push_back(fmt::format(R"("{}":{{{}}})", kMetadata, fmt::join(metadata, ",")));
  std::string text = fmt::format("{{{}}}", fmt::join(entries, ","));
  text.resize((text.size() + 7) / 8 * 8, ' ');  // so that readers can map the data aligned
  if (text.size() > kMaxHeaderBytes) refuse("its header would pass the limit of {} bytes", kMaxHeaderBytes);
  return text;
}

}  // namespace

void write_safetensors(const std::filesystem::path& path, const std::vector<Tensor>& tensors,
                       TensorOrder order) {
  std::string header;
  try {
    header = header_for(tensors, order);
  } catch (const std::runtime_error& error) {
    refuse("cannot write {}: {}", path.string(), error.what());
  }
  const std::uint64_t length = header.size();
  support::Pieces pieces = {std::as_bytes(std::span(&length, 1)), std::as_bytes(std::span(header))};
  for (const Tensor& tensor : tensors) pieces.push_back(tensor.bytes);
  support::write_file(path, pieces);
}

}  // namespace repro::dumps
