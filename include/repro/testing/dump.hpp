/// @file
/// Dumps for `repro-check diff`.
#pragma once

#include <filesystem>
#include <string_view>

#include "repro/testing/host_tensor.hpp"

namespace repro {

/// Writes the tensor to a new file in `folder`, which is made if need be. The files are numbered in the order
/// of the calls, so `repro-check diff` on two such folders finds the first tensor to differ. A name may be
/// any UTF-8 text but "__metadata__", and may repeat.
///
/// A process's first dump to a folder removes the dumps that an earlier process left there, and no other
/// file. Threads may call it at once; processes need a folder each. Throws std::runtime_error if it cannot
/// write.
void dump(const std::filesystem::path& folder, std::string_view name, const HostTensor& tensor);

}  // namespace repro
