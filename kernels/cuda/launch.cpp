#include "kernels/cuda/launch.hpp"

#include <algorithm>
#include <array>

#include "kernels/arith/host_device.hpp"

namespace repro::cuda {

LaunchShape striding_over(std::int64_t items, int threads) {
  constexpr std::int64_t kMaxBlocks = 1 << 16;
  return {static_cast<int>(std::min(arith::ceil_div<std::int64_t>(items, threads), kMaxBlocks)), threads};
}

cudaError_t load_kernels(std::initializer_list<const void*> kernels, int shared_bytes) {
  for (const void* kernel : kernels) {
    cudaFuncAttributes attributes{};
    const cudaError_t status =
        shared_bytes == 0
            ? cudaFuncGetAttributes(&attributes, kernel)
            : cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
    if (status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t launch_kernel(const void* kernel, const void* parameter, const LaunchShape& shape,
                          const Queue& queue) {
  std::array<cudaLaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (queue.overlap) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cluster_size > 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {static_cast<unsigned>(shape.cluster_size), 1, 1};
  }
  const cudaLaunchConfig_t config{dim3(shape.blocks, shape.layers),
                                  dim3(shape.threads),
                                  static_cast<std::size_t>(shape.shared_bytes),
                                  queue.stream,
                                  attributes.data(),
                                  count};
  return cudaLaunchKernelExC(&config, kernel, const_cast<void**>(&parameter));
}

}  // namespace repro::cuda
