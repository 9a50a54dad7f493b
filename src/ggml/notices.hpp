// What the plug-in tells the user, on stderr.
#pragma once

#include <string>

namespace repro::ggml {

void report_error(const std::string& message);

// Ends the process, for a failure that ggml's interface has no way to pass on.
[[noreturn]] void stop(const std::string& message);

// Whether REPRO_STRICT is 1.
bool is_strict();

// Results may not be reproducible. This says so once for each topic, or stops in strict mode.
void warn_once(const std::string& topic, const std::string& message);

}  // namespace repro::ggml
