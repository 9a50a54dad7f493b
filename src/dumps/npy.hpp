// NumPy's files: one array, or a zip archive of them.
#pragma once

#include "src/dumps/storage/zip_archive.hpp"

namespace repro::dumps {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

void read_npy(const InputFile& file, const ReadOptions& options, BinaryDump& dump);
void read_npz(const ZipArchive& archive, const ReadOptions& options, BinaryDump& dump);

}  // namespace repro::dumps
