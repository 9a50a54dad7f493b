// The files of torch.save: a pickle that describes the values, and the bytes of each tensor's storage.
#pragma once

#include "src/dumps/storage/zip_archive.hpp"

namespace repro::dumps {

// From PyTorch 1.6 on, each is a member of a zip archive.
bool is_torch_archive(const ZipArchive& archive);
void read_torch(ZipArchive& archive, const ReadOptions& options, BinaryDump& dump);

// Before that, they follow each other in one file.
bool has_legacy_torch_mark(std::string_view start);
void read_legacy_torch(const InputFile& file, BinaryDump& dump);

}  // namespace repro::dumps
