#include <fmt/format.h>
#include <sys/utsname.h>

#include <fstream>

#include "repro/context.hpp"
#include "repro/error.hpp"
#include "src/check/record/manifest.hpp"

namespace repro::check {
namespace {

std::string cpu_model() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    // ARM processors give a part number in place of a name.
    const bool names_model = line.starts_with("model name") || line.starts_with("CPU part");
    if (names_model && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

std::string gpu_model() {
  try {
    return Context::cuda(nullptr, {.scratch = Scratch{}}).description();
  } catch (const Error& error) {
    return error.status() == Status::no_device ? "none" : "unknown";
  }
}

}  // namespace

Machine this_machine() {
  utsname system{};
  uname(&system);
  return {{"cpu", cpu_model()},
          {"gpu", gpu_model()},
          {"system", fmt::format("{} {}", system.sysname, system.machine)}};
}

}  // namespace repro::check
