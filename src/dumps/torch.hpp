// The files of torch.save: a zip archive with a pickle that describes the tensors, and a member for each
// storage.
#pragma once

#include "src/dumps/zip_archive.hpp"

namespace repro::dumps {

// The pickled number that starts a file from before PyTorch 1.6.
inline constexpr std::string_view kLegacyTorchMark = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";

bool is_torch_archive(const ZipArchive& archive);

void read_torch(ZipArchive& archive, BinaryDump& dump);

}  // namespace repro::dumps
