// The entry point, which ggml calls when it loads the plug-in.
#include <algorithm>
#include <exception>

#include "src/ggml/devices.hpp"
#include "src/ggml/notices.hpp"

namespace repro::ggml {
namespace {

struct DeviceList : Registry {
  std::vector<Device*> devices = {};
};

void* find_function(Registry* /*registry*/, const char* name) {
  return name == std::string_view("ggml_backend_set_n_threads") ? reinterpret_cast<void*>(set_threads)
                                                                : nullptr;
}

Registry* make_registry(int api) {
  std::vector<std::unique_ptr<Hardware>> found = find_gpus();
  found.push_back(find_cpu());
  auto* const list = new DeviceList{
      {.api = api,
       .name = [](Registry*) { return "REPRO"; },
       .count = [](Registry* self) { return static_cast<DeviceList*>(self)->devices.size(); },
       .device = [](Registry* self,
                    std::size_t index) { return static_cast<DeviceList*>(self)->devices[index]; },
       .find = find_function}};
  for (std::unique_ptr<Hardware>& hardware : found)
    list->devices.push_back(make_device(*list, *hardware.release()));
  list->devices.push_back(make_watch(*list));
  return list;
}

Registry* load() {
  is_strict();  // A wrong setting stops the program now.
  const std::string version = ggml_version();
  const auto* const known =
      std::ranges::find_if(kVersions, [&](const Version& each) { return version.starts_with(each.prefix); });
  try {
    if (known != kVersions.end()) return make_registry(known->api);
  } catch (const std::exception& error) {
    warn_once("failed", std::string("the plug-in cannot start, because ") + error.what());
    return nullptr;
  }
  std::string supported;
  for (const Version& each : kVersions)
    supported.append(supported.empty() ? "" : " and ").append(each.prefix).append("x");
  warn_once("version",
            "the plug-in cannot start, because this is ggml " + version + " and it knows only " + supported);
  return nullptr;
}

}  // namespace

extern "C" Registry* ggml_backend_init() {
  static Registry* const registry = load();
  return registry;
}

}  // namespace repro::ggml
