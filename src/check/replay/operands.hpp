// The tensors that compute and audit read.
#pragma once

#include "src/dumps/named_tensors.hpp"

namespace repro::check {

// `path` is a dump in any format, or a folder with a file for each tensor, such as a.npy. Of a folder, only
// the files with these names are opened. If there is one name, it is also given to a nameless tensor.
// The readers' notes go to standard error.
dumps::NamedTensors open_operands(const std::filesystem::path& path, const std::vector<std::string>& names);

}  // namespace repro::check
