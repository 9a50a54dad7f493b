// The CUDA calls behind Buffer. A build without CUDA has versions that throw.
#pragma once

#include <cstddef>

namespace repro::support {

void* allocate_on_gpu(std::size_t bytes);
void free_on_gpu(void* data);
void copy_with_gpu(void* target, const void* source, std::size_t bytes);
// Waits for every stream, and throws if a launch or a kernel failed.
void wait_for_gpu();

}  // namespace repro::support
