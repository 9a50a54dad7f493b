// The few functions that are needed are declared here, since nvml.h is not part of every toolkit.
#include <array>

#include "bench/peers/shared_library.hpp"
#include "bench/power/devices/meter.hpp"

namespace repro::bench::power {
namespace {

using NvmlDevice = void*;
using NvmlWide = unsigned long long;

constexpr int kNvmlSuccess = 0;
constexpr int kNvmlSmClock = 1;
constexpr int kNvmlGpuTemperature = 0;
constexpr NvmlWide kNvmlPowerCapBit = 0x4;

class Nvml final : public Meter {
 public:
  explicit Nvml(const std::string& library) : library_(library) { require("nvmlInit_v2"); }
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml() override { succeeds("nvmlShutdown"); }

  void open(const std::string& pci_bus_id, Notes& notes) {
    std::array<char, 80> driver{};
    if (succeeds("nvmlSystemGetDriverVersion", driver.data(), unsigned{driver.size()})) {
      notes["driver"] = driver.data();
    }
    require("nvmlDeviceGetHandleByPciBusId_v2", pci_bus_id.c_str(), &device_);
    if (const auto milliwatts = read<unsigned>("nvmlDeviceGetEnforcedPowerLimit")) {
      limit_watts = *milliwatts / 1000.0;
      notes["power_limit"] = std::to_string(*milliwatts / 1000) + " W";
    }
    NvmlWide millijoules = 0;
    require("nvmlDeviceGetTotalEnergyConsumption", device_, &millijoules);
  }

  std::optional<double> joules() override {
    const auto millijoules = read<NvmlWide>("nvmlDeviceGetTotalEnergyConsumption");
    return millijoules ? std::optional(static_cast<double>(*millijoules) / 1000) : std::nullopt;
  }

  Sensors sensors() override {
    auto reasons = read<NvmlWide>("nvmlDeviceGetCurrentClocksEventReasons");
    if (!reasons) reasons = read<NvmlWide>("nvmlDeviceGetCurrentClocksThrottleReasons");  // its older name
    return {read<unsigned>("nvmlDeviceGetClockInfo", kNvmlSmClock),
            read<unsigned>("nvmlDeviceGetTemperature", kNvmlGpuTemperature),
            reasons ? std::optional((*reasons & kNvmlPowerCapBit) != 0) : std::nullopt};
  }

  // The reading itself takes about 5 ms on an H100.
  [[nodiscard]] double poll_seconds() const override { return 0.0002; }

 private:
  template <class... Arguments>
  void require(const char* function, Arguments... arguments) const {
    const int status = library_.find<int(Arguments...)>(function)(arguments...);
    if (status == kNvmlSuccess) return;
    throw MissingPeer(std::string(function) + ": " +
                      library_.find<const char*(int)>("nvmlErrorString")(status));
  }

  template <class... Arguments>
  bool succeeds(const char* function, Arguments... arguments) const {
    auto* const found = library_.find_if_present<int(Arguments...)>(function);
    return found != nullptr && found(arguments...) == kNvmlSuccess;
  }

  template <class Value, class... Selectors>
  std::optional<Value> read(const char* function, Selectors... selectors) const {
    Value value = 0;
    return succeeds(function, device_, selectors..., &value) ? std::optional(value) : std::nullopt;
  }

  SharedLibrary library_;
  NvmlDevice device_ = nullptr;
};

}  // namespace

std::unique_ptr<Meter> open_nvml(const std::string& pci_bus_id, Notes& notes, const std::string& library) {
  try {
    auto nvml = std::make_unique<Nvml>(library);
    nvml->open(pci_bus_id, notes);
    notes["energy"] = "NVML's counter, for the whole card";
    return nvml;
  } catch (const MissingPeer& error) {
    notes["energy"] = std::string("not measured, since NVML cannot be read (") + error.what() + ")";
    return nullptr;
  }
}

}  // namespace repro::bench::power
