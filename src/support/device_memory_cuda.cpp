#include "src/support/cuda_handles.hpp"
#include "src/support/device_memory.hpp"

namespace repro::support {

void* allocate_on_gpu(std::size_t bytes) {
  void* data = nullptr;
  check_cuda(cudaMalloc(&data, bytes));
  return data;
}

void free_on_gpu(void* data) { cudaFree(data); }

void copy_with_gpu(void* target, const void* source, std::size_t bytes) {
  check_cuda(cudaMemcpy(target, source, bytes, cudaMemcpyDefault));
  // A copy to the device may return while it is still under way.
  check_cuda(cudaStreamSynchronize(nullptr));
}

void wait_for_gpu() {
  check_cuda(cudaGetLastError());
  check_cuda(cudaDeviceSynchronize());
}

}  // namespace repro::support
