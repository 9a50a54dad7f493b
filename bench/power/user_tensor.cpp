#include <algorithm>

#include "bench/power/patterns.hpp"
#include "src/compare/numbers.hpp"
#include "src/core/fail.hpp"
#include "src/dumps/dump.hpp"
#include "src/dumps/quoting.hpp"

namespace repro::bench::power {
namespace {

// As many as the longest operand in the table.
constexpr std::size_t kMostTensorElements = std::size_t{1} << 28;

std::size_t choose_tensor(const dumps::Dump& dump, const std::string& file,
                          const std::optional<std::string>& name) {
  if (dump.tensors.empty()) throw std::runtime_error(file + " has no tensors");
  // A dump's values and remarks follow its arrays.
  const auto arrays = std::ranges::count_if(dump.tensors, &compare::TensorInfo::is_array);
  if (!name && (dump.tensors.size() == 1 || (arrays == 1 && dump.tensors[0].is_array()))) return 0;
  const auto found =
      std::ranges::find_if(dump.tensors, [&](const auto& tensor) { return tensor.name == name; });
  if (found != dump.tensors.end()) return found - dump.tensors.begin();

  constexpr std::size_t kMostListed = 8;
  std::string names;
  for (std::size_t i = 0; i < std::min(dump.tensors.size(), kMostListed); ++i) {
    names += (i == 0 ? "" : ", ") + dumps::in_quotes(dump.tensors[i].name);
  }
  if (dump.tensors.size() > kMostListed)
    names += core::concatenate(" and ", dump.tensors.size() - kMostListed, " more");
  throw std::runtime_error(
      name ? core::concatenate(file, " has no tensor ", dumps::in_quotes(*name), "; it has ", names)
           : core::concatenate(file, " has several tensors, so name one after it: ", names));
}

}  // namespace

Pattern load_tensor(const std::filesystem::path& path, const std::optional<std::string>& name,
                    std::optional<compare::ElementType> type) {
  const std::string file = dumps::in_quotes(path.string());
  const auto dump = dumps::open_dump(path, {type, std::nullopt});
  const std::size_t index = choose_tensor(*dump, file, name);
  const compare::ElementType stored = dump->tensors[index].type;
  const compare::NumberKind kind = compare::kind_of(stored);
  if (kind != compare::NumberKind::real && kind != compare::NumberKind::integer) {
    throw std::runtime_error(
        core::concatenate("the tensor in ", file, " holds ", compare::name(stored), ", not real numbers"));
  }

  const auto bytes = std::make_shared<std::vector<std::byte>>();
  const auto stream = dump->read(index);
  // To the end, where a wrong checksum shows.
  for (auto piece = stream->next(); !piece.empty(); piece = stream->next()) {
    piece = piece.first(std::min(piece.size(), kMostTensorElements * size_of(stored) - bytes->size()));
    bytes->insert(bytes->end(), piece.begin(), piece.end());
  }
  if (bytes->empty()) throw std::runtime_error("the tensor in " + file + " is empty");

  return {
      "file", [bytes, stored](const RunRequest& request) {
        std::vector<double> values(std::min<std::size_t>(bytes->size() / size_of(stored), request.elements));
        for (std::size_t i = 0; i < values.size(); ++i)
          values[i] = compare::value_at(stored, bytes->data(), i);
        return encode(values, request.dtype);
      }};
}

}  // namespace repro::bench::power
