/// @file
/// Exact sums of Thrust ranges, for CUDA source files.
#pragma once

#include <thrust/execution_policy.h>
#include <thrust/iterator/iterator_traits.h>

#include <algorithm>
#include <string>

#include "repro/atomic_sum.cuh"
#include "repro/detail/block_sum.cuh"
#include "repro/error.hpp"

namespace repro {
namespace detail {

inline constexpr int kRangeThreads = 256;
inline constexpr int kRangeLoads = 8;  // that a thread has in flight

template <class Value, class Iterator>
__global__ void __launch_bounds__(kRangeThreads)
    add_range(Iterator first, std::int64_t count, SumOf<dtype_of<Value>()>* total) {
  using Block = BlockSum<SumOf<dtype_of<Value>()>, kRangeThreads>;
  constexpr std::int64_t kStep = kRangeThreads * kRangeLoads;
  __shared__ Block block;
  block.clear();
  int steps = 0;
  for (std::int64_t start = blockIdx.x * kStep; start < count; start += gridDim.x * kStep) {
    Value values[kRangeLoads] = {};
    for (int i = 0; i < kRangeLoads; ++i) {
      const std::int64_t index = start + i * kRangeThreads + threadIdx.x;
      if (index < count) values[i] = first[index];
    }
    for (int i = 0; i < kRangeLoads; ++i) block.add(term_of(values[i]));
    if (++steps % (Block::kTermsBetweenFlushes / kRangeLoads) == 0) block.flush();
  }
  block.flush();
  block.add_total_to(*total);
}

template <class Value, class Iterator>
Accumulator add_device_range(Iterator first, std::int64_t count, cudaStream_t stream) {
  SumOf<dtype_of<Value>()> sum{};
  decltype(sum)* total = nullptr;
  cudaError_t status = cudaMallocAsync(&total, sizeof sum, stream);
  if (status == cudaSuccess) status = cudaMemsetAsync(total, 0, sizeof sum, stream);
  if (status == cudaSuccess) {
    const auto blocks =
        static_cast<unsigned>(std::min<std::int64_t>(count / (kRangeThreads * kRangeLoads) + 1, 2048));
    void* arguments[] = {&first, &count, static_cast<void*>(&total)};
    status = cudaLaunchKernel(reinterpret_cast<const void*>(add_range<Value, Iterator>), blocks,
                              kRangeThreads, arguments, 0, stream);
  }
  if (status == cudaSuccess)
    status = cudaMemcpyAsync(&sum, total, sizeof sum, cudaMemcpyDeviceToHost, stream);
  if (total != nullptr) cudaFreeAsync(total, stream);
  if (status == cudaSuccess) status = cudaStreamSynchronize(stream);
  if (status == cudaSuccess) return to_accumulator(sum);
  throw Error(status == cudaErrorMemoryAllocation ? Status::out_of_memory : Status::device_error,
              std::string("accumulate: ") + cudaGetErrorString(status));
}

}  // namespace detail

/// The exact sum of a range whose values have an element type. Any random-access Thrust iterators will do.
///
/// As in Thrust, plain pointers and host iterators are read on the host. Other ranges are read on the current
/// GPU, and the call waits for `stream`.
template <class Iterator>
Accumulator accumulate(Iterator first, Iterator last, cudaStream_t stream = nullptr) {
  using Value = typename std::iterator_traits<Iterator>::value_type;
  if constexpr (std::is_convertible_v<typename thrust::iterator_system<Iterator>::type,
                                      thrust::device_system_tag>) {
    if (last < first) throw Error(Status::invalid_argument, "accumulate: the range ends before it begins");
    return detail::add_device_range<Value>(first, last - first, stream);
  } else {
    Accumulator total;
    for (; first != last; ++first) total.add(static_cast<Value>(*first));
    return total;
  }
}

}  // namespace repro
