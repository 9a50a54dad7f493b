// Linux's powercap files, which Intel's and AMD's processors both fill.
#include <cstdint>
#include <fstream>
#include <vector>

#include "bench/power/devices/meter.hpp"

namespace repro::bench::power {
namespace {

template <class Value>
std::optional<Value> read_powercap_file(const std::filesystem::path& path) {
  Value value{};
  std::ifstream file(path);
  return file >> value ? std::optional(value) : std::nullopt;
}

struct RaplPackage {
  std::filesystem::path counter;
  std::int64_t range_microjoules;
  std::int64_t last_microjoules;
};

class Rapl final : public Meter {
 public:
  explicit Rapl(std::vector<RaplPackage> packages) : packages_(std::move(packages)) {}

  // A counter takes minutes to wrap, so it does at most once between two polls of a turn.
  std::optional<double> joules() override {
    for (RaplPackage& package : packages_) {
      const auto now = read_powercap_file<std::int64_t>(package.counter);
      if (!now) return std::nullopt;
      microjoules_ += *now - package.last_microjoules;
      if (*now < package.last_microjoules) microjoules_ += package.range_microjoules;
      package.last_microjoules = *now;
    }
    return static_cast<double>(microjoules_) / 1e6;
  }

  // Polls take the CPU from the work. The counter steps every millisecond, so each of them sees a step.
  [[nodiscard]] double poll_seconds() const override { return 0.02; }

 private:
  std::vector<RaplPackage> packages_;
  std::int64_t microjoules_ = 0;
};

}  // namespace

std::unique_ptr<Meter> open_rapl(Notes& notes, const std::filesystem::path& powercap) {
  std::vector<RaplPackage> packages;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(powercap, missing)) {
    const std::filesystem::path& zone = entry.path();
    // The other zones are parts of a package, or hold one, or show it again.
    if (!zone.filename().string().starts_with("intel-rapl:") ||
        !read_powercap_file<std::string>(zone / "name").value_or("").starts_with("package")) {
      continue;
    }
    const auto range = read_powercap_file<std::int64_t>(zone / "max_energy_range_uj");
    const auto now = read_powercap_file<std::int64_t>(zone / "energy_uj");
    if (!range || !now) {
      notes["energy"] = "not measured, since RAPL's counter in " + zone.string() +
                        " cannot be read (it usually takes root)";
      return nullptr;
    }
    packages.push_back({zone / "energy_uj", *range, *now});
  }
  if (packages.empty()) {
    notes["energy"] = "not measured, since there is no RAPL counter in " + powercap.string();
    return nullptr;
  }
  notes["energy"] = "RAPL's counters, for whole packages and all that runs on them";
  return std::make_unique<Rapl>(std::move(packages));
}

}  // namespace repro::bench::power
