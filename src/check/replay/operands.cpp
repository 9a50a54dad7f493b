#include "src/check/replay/operands.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "src/check/diff/folders.hpp"
#include "src/compare/describe.hpp"
#include "src/dumps/faults.hpp"

namespace repro::check {
namespace {

std::unique_ptr<dumps::Dump> open_with_notes(const std::filesystem::path& path) {
  std::unique_ptr<dumps::Dump> dump = dumps::open_dump(path, {});
  for (const std::string& note : dump->notes)
    fmt::print(stderr, "note: {}\n", compare::printable(fmt::format("{}: {}", path.string(), note)));
  return dump;
}

class OperandFolder final : public dumps::Dump {
 public:
  OperandFolder(const std::filesystem::path& folder, const std::vector<std::string>& names) {
    for (const FoundFile& file : find_files(folder, {}, {}).files) {
      const std::string name = std::filesystem::path(file.path).replace_extension();
      if (!file.is_dump || dumps::is_named_like_json(file.path) || std::ranges::count(names, name) == 0)
        continue;
      if (file.key != name) dumps::refuse("{} has two files for {}", folder.string(), name);
      const dumps::Dump& dump = *files_.emplace_back(open_with_notes(folder / file.path));
      if (!dump.holds_one_array()) {
        dumps::refuse("{} has {} tensors, but must have one", (folder / file.path).string(),
                      dump.tensors.size());
      }
      tensors.emplace_back(dump.tensors.front()).name = name;
    }
    if (!tensors.empty()) return;
    dumps::refuse("{} has no file that is named after its tensor, such as {}.npy", folder.string(),
                  names.front());
  }

  [[nodiscard]] std::unique_ptr<compare::ElementStream> read(std::size_t tensor) const override {
    return files_[tensor]->read(0);
  }

 private:
  std::vector<std::unique_ptr<dumps::Dump>> files_;
};

void require_memory_for(const std::string& what, const std::vector<std::int64_t>& shape, DType dtype) {
  // A small file can ask for any size: by a K of 0, or by strides of 0.
  double bytes = size_of(dtype);
  for (const std::int64_t size : shape) bytes *= static_cast<double>(size);
  support::require_host_memory(bytes, fmt::format("{}, {} {},", what, fmt::join(shape, "x"), name(dtype)));
}

}  // namespace

dumps::NamedTensors open_operands(const std::filesystem::path& path, const std::vector<std::string>& names) {
  if (std::filesystem::is_directory(path)) return {path, std::make_unique<OperandFolder>(path, names)};
  std::unique_ptr<dumps::Dump> dump = open_with_notes(path);
  if (names.size() == 1 && dump->holds_one_array() && dump->tensors[0].name.empty())
    dump->tensors[0].name = names.front();
  return {path, std::move(dump)};
}

DType dtype_of(const compare::TensorInfo& tensor) {
  if (const std::optional<DType> dtype = library_dtype(tensor.type)) return *dtype;
  dumps::refuse("{} is {}, but repro's types are bf16, f16, f32, f64, e4m3, e5m2, i8 and i32", tensor.name,
                name(tensor.type));
}

PlacedTensor load_tensor(const dumps::NamedTensors& file, const std::string& name, support::Device device,
                         std::optional<DType> taken_as) {
  const compare::TensorInfo& info = file.info(name);
  const DType dtype = taken_as ? *taken_as : dtype_of(info);
  require_memory_for(name, info.shape, dtype);
  return {dtype, info.shape, support::Buffer(device, file.read(name))};
}

std::vector<std::int64_t> read_integers(const dumps::NamedTensors& file, const std::string& name) {
  const compare::TensorInfo& info = file.info(name);
  const bool wide = info.type == compare::ElementType::i64;
  if (!wide && info.type != compare::ElementType::i32)
    dumps::refuse("{} is {} but must be i32 or i64", name, compare::name(info.type));
  require_memory_for(name, info.shape, DType::i32);
  const std::vector<std::byte> bytes = file.read(name);
  std::vector<std::int64_t> entries;
  for (std::size_t at = 0; at < bytes.size(); at += size_of(info.type)) {
    std::int64_t entry = 0;
    std::memcpy(&entry, &bytes[at], size_of(info.type));
    entries.push_back(wide ? entry : static_cast<std::int32_t>(entry));
  }
  return entries;
}

PlacedTensor make_output(const std::vector<std::int64_t>& shape, DType dtype, support::Device device) {
  require_memory_for("out", shape, dtype);
  std::size_t bytes = size_of(dtype);
  for (const std::int64_t size : shape) bytes *= size;
  return {dtype, shape, support::Buffer(device, bytes)};
}

}  // namespace repro::check
