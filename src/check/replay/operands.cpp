#include "src/check/replay/operands.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "src/check/diff/folders.hpp"
#include "src/compare/describe.hpp"

namespace repro::check {
namespace {

std::unique_ptr<dumps::Dump> open_with_notes(const std::filesystem::path& path) {
  std::unique_ptr<dumps::Dump> dump = dumps::open_dump(path, {});
  for (const std::string& note : dump->notes)
    fmt::print(stderr, "note: {}\n", compare::printable(fmt::format("{}: {}", path.string(), note)));
  return dump;
}

// It comes first. Values and remarks may follow it.
bool holds_one_array(const dumps::Dump& dump) {
  const auto is_array = [](const compare::TensorInfo& tensor) { return tensor.is_array(); };
  return dump.tensors.size() == 1 ||
         (std::ranges::count_if(dump.tensors, is_array) == 1 && dump.tensors[0].is_array());
}

class OperandFolder final : public dumps::Dump {
 public:
  OperandFolder(const std::filesystem::path& folder, const std::vector<std::string>& names) {
    for (const FoundFile& file : find_files(folder, {}, {}).files) {
      const std::string name = std::filesystem::path(file.path).replace_extension();
      if (!file.is_dump || dumps::is_named_like_json(file.path) || std::ranges::count(names, name) == 0)
        continue;
      if (file.key != name)
        throw std::runtime_error(fmt::format("{} has two files for {}", folder.string(), name));
      const dumps::Dump& dump = *files_.emplace_back(open_with_notes(folder / file.path));
      if (!holds_one_array(dump)) {
        throw std::runtime_error(fmt::format("{} has {} tensors, but must have one",
                                             (folder / file.path).string(), dump.tensors.size()));
      }
      tensors.emplace_back(dump.tensors.front()).name = name;
    }
    if (!tensors.empty()) return;
    throw std::runtime_error(fmt::format("{} has no file that is named after its tensor, such as {}.npy",
                                         folder.string(), names.front()));
  }

  [[nodiscard]] std::unique_ptr<compare::ElementStream> read(std::size_t tensor) const override {
    return files_[tensor]->read(0);
  }

 private:
  std::vector<std::unique_ptr<dumps::Dump>> files_;
};

}  // namespace

dumps::NamedTensors open_operands(const std::filesystem::path& path, const std::vector<std::string>& names) {
  if (std::filesystem::is_directory(path)) return {path, std::make_unique<OperandFolder>(path, names)};
  std::unique_ptr<dumps::Dump> dump = open_with_notes(path);
  if (names.size() == 1 && holds_one_array(*dump) && dump->tensors[0].name.empty())
    dump->tensors[0].name = names.front();
  return {path, std::move(dump)};
}

}  // namespace repro::check
