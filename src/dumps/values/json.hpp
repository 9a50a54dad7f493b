// JSON and JSON Lines, as servers and scripts write them.
#pragma once

#include "src/dumps/storage/binary_dump.hpp"

namespace repro::dumps {

inline constexpr std::uint64_t kMaxJsonBytes = 256 << 20;

// For files whose names do not say. The second parses all of the file.
bool starts_like_json(std::string_view start);
bool is_json(const InputFile& file);

// Several documents, such as one on each line, are read as a list of them.
void read_json(const InputFile& file, const ReadOptions& options, BinaryDump& dump);

}  // namespace repro::dumps
