// Stands in for an older NVML, with one card that has no thermometer and one that has no energy counter.
#include <cstring>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

constexpr int kNotSupported = 3;
constexpr int kNotFound = 6;

int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }
const char* nvmlErrorString(int status) { return status == kNotFound ? "Not Found" : "Not Supported"; }

int nvmlSystemGetDriverVersion(char* text, unsigned size) {
  std::strncpy(text, "535.1", size);
  return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, void** device) {
  static bool has_counter = false;
  has_counter = std::strcmp(bus_id, "0000:01:00.0") == 0;
  *device = &has_counter;
  return has_counter || std::strcmp(bus_id, "0000:02:00.0") == 0 ? 0 : kNotFound;
}

int nvmlDeviceGetTotalEnergyConsumption(void* device, unsigned long long* millijoules) {
  *millijoules = 5'000'000'250;
  return *static_cast<bool*>(device) ? 0 : kNotSupported;
}

int nvmlDeviceGetEnforcedPowerLimit(void* /*device*/, unsigned* milliwatts) {
  *milliwatts = 350'000;
  return 0;
}

int nvmlDeviceGetClockInfo(void* /*device*/, int domain, unsigned* megahertz) {
  *megahertz = domain == 1 ? 1410 : 1;
  return 0;
}

int nvmlDeviceGetTemperature(void* /*device*/, int /*sensor*/, unsigned* /*celsius*/) {
  return kNotSupported;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void* /*device*/, unsigned long long* reasons) {
  *reasons = 0x24;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
