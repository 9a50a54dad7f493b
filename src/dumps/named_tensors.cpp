#include "src/dumps/named_tensors.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "src/dumps/faults.hpp"
#include "src/dumps/quoting.hpp"
#include "src/dumps/sizes.hpp"

namespace repro::dumps {

bool NamedTensors::has(const std::string& name) const {
  return std::ranges::count(tensors(), name, &compare::TensorInfo::name) > 0;
}

const compare::TensorInfo& NamedTensors::info(const std::string& name) const {
  const auto found = std::ranges::find(tensors(), name, &compare::TensorInfo::name);
  if (found != tensors().end()) return *found;
  refuse("{} has no tensor {}; it has {}", path_.string(), in_quotes(name), listed_names());
}

std::string NamedTensors::listed_names() const {
  constexpr std::size_t kMostShown = 8;
  std::vector<std::string> names;
  for (const compare::TensorInfo& tensor : tensors()) {
    names.push_back(names.size() < kMostShown ? in_quotes(tensor.name) : "...");
    if (names.size() > kMostShown) break;
  }
  return names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "));
}

std::vector<std::byte> NamedTensors::read(const std::string& name, std::size_t most_bytes) const {
  const compare::TensorInfo& tensor = info(name);
  std::vector<std::byte> bytes;
  bytes.reserve(std::min(*checked_bytes(tensor), most_bytes));
  const auto stream = dump_->read(&tensor - tensors().data());
  for (auto piece = stream->next(); !piece.empty(); piece = stream->next()) {
    bytes.insert(bytes.end(), piece.data(), piece.data() + std::min(piece.size(), most_bytes - bytes.size()));
  }
  return bytes;
}

}  // namespace repro::dumps
