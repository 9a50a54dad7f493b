// NumPy's files: one array, or a zip archive of them.
#pragma once

#include "src/dumps/binary_dump.hpp"

namespace repro::dumps {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

void read_npy(const InputFile& file, const ReadOptions& options, BinaryDump& dump);

}  // namespace repro::dumps
