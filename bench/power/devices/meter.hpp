// A device's energy counter and sensors. Meters only read: none can set a clock or a limit.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

namespace repro::bench::power {

// Facts about a run, such as the driver's version.
using Notes = std::map<std::string, std::string>;

// A device may lack any of them.
struct Sensors {
  std::optional<double> sm_megahertz = std::nullopt;
  std::optional<double> celsius = std::nullopt;
  std::optional<bool> power_capped = std::nullopt;
};

class Meter {
 public:
  virtual ~Meter() = default;

  // Since some moment in the past. Nothing if this reading failed.
  virtual std::optional<double> joules() = 0;
  virtual Sensors sensors() { return {}; }
  [[nodiscard]] virtual double poll_seconds() const = 0;

  std::optional<double> limit_watts;
};

// Each returns null if energy cannot be read, and says in the note "energy" what it reads, or why it cannot.

// Also notes the driver and the power limit.
std::unique_ptr<Meter> open_nvml(const std::string& pci_bus_id, Notes& notes,
                                 const std::string& library = "libnvidia-ml.so.1");

// The sum over the CPU's packages.
std::unique_ptr<Meter> open_rapl(Notes& notes, const std::filesystem::path& powercap = "/sys/class/powercap");

}  // namespace repro::bench::power
