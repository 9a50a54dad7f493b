#include <algorithm>

#include "bench/power/patterns.hpp"
#include "src/compare/numbers.hpp"
#include "src/core/fail.hpp"
#include "src/dumps/named_tensors.hpp"
#include "src/dumps/quoting.hpp"

namespace repro::bench::power {

Pattern load_tensor(const std::filesystem::path& path, const std::optional<std::string>& name,
                    std::optional<compare::ElementType> type) {
  const std::string file = dumps::in_quotes(path.string());
  auto dump = dumps::open_dump(path, {type, std::nullopt});
  if (dump->tensors.empty()) throw std::runtime_error(file + " has no tensors");
  const bool needs_name = !dump->holds_one_array();
  const dumps::NamedTensors tensors(path, std::move(dump));
  if (needs_name && !name)
    throw std::runtime_error(file + " has several tensors, so name one after it: " + tensors.listed_names());
  const std::string chosen = name.value_or(tensors.tensors()[0].name);
  const compare::ElementType stored = tensors.info(chosen).type;
  const compare::NumberKind kind = compare::kind_of(stored);
  if (kind != compare::NumberKind::real && kind != compare::NumberKind::integer) {
    throw std::runtime_error(
        core::concatenate("the tensor in ", file, " holds ", compare::name(stored), ", not real numbers"));
  }

  constexpr std::size_t kMostElements = std::size_t{1} << 28;  // as many as the longest operand in the table
  const auto bytes =
      std::make_shared<std::vector<std::byte>>(tensors.read(chosen, kMostElements * size_of(stored)));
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
