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
  constexpr std::size_t kMostShown = 8;
  std::vector<std::string> names;
  for (const compare::TensorInfo& tensor : tensors()) {
    names.push_back(names.size() < kMostShown ? in_quotes(tensor.name) : "...");
    if (names.size() > kMostShown) break;
  }
  refuse("{} has no tensor {}; it has {}", path_.string(), in_quotes(name),
         names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
}

std::vector<std::byte> NamedTensors::read(const std::string& name) const {
  const compare::TensorInfo& tensor = info(name);
  std::vector<std::byte> bytes;
  bytes.reserve(*checked_bytes(tensor));
  const auto stream = dump_->read(&tensor - tensors().data());
  for (auto piece = stream->next(); !piece.empty(); piece = stream->next()) {
    bytes.insert(bytes.end(), piece.begin(), piece.end());
  }
  return bytes;
}

}  // namespace repro::dumps
