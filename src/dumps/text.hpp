// CSV and other tables of printed numbers.
#pragma once

#include "src/dumps/dump.hpp"

namespace repro::dumps {

std::unique_ptr<Dump> open_text(const std::filesystem::path& path, const ReadOptions& options);

}  // namespace repro::dumps
