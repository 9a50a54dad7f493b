#include "src/ggml/notices.hpp"

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>

namespace repro::ggml {

void report_error(const std::string& message) { std::fprintf(stderr, "repro: error: %s\n", message.c_str()); }

void stop(const std::string& message) {
  report_error(message);
  std::_Exit(EXIT_FAILURE);  // Other threads are still running, so no destructor may.
}

bool is_strict() {
  const char* const set = std::getenv("REPRO_STRICT");
  const std::string value = set != nullptr ? set : "";
  if (!value.empty() && value != "0" && value != "1")
    stop("REPRO_STRICT is \"" + value + "\" but must be 0 or 1");
  return value == "1";
}

void warn_once(const std::string& topic, const std::string& message) {
  static std::mutex mutex;
  static std::set<std::string> reported;
  const std::scoped_lock lock(mutex);
  if (!reported.insert(topic).second) return;
  if (is_strict()) stop(message + "; REPRO_STRICT forbids that");
  std::fprintf(stderr, "repro: warning: %s; results may not be reproducible\n", message.c_str());
}

}  // namespace repro::ggml
