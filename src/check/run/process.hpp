// Starts another program, with no shell in between.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace repro::check {

using Variables = std::map<std::string, std::string>;

// Runs it to its end, with our environment plus `variables`, and with empty standard input. Its standard
// output goes to a new file, or else to our standard error. Returns how it failed, if it did: "exited with
// status 3". A signal that ends us meanwhile first ends it, and all that it started.
std::optional<std::string> run_process(std::vector<std::string> command, const Variables& variables,
                                       const std::optional<std::filesystem::path>& standard_output);

}  // namespace repro::check
