#include <thrust/device_vector.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include "repro/atomic_sum.cuh"
#include "repro/thrust.cuh"
#include "tests/reduce/user_kernels.hpp"

namespace repro::tests {
namespace {

constexpr int kBlocks = 40;
constexpr int kThreads = 128;

__device__ int first_index() { return static_cast<int>(blockIdx.x * kThreads + threadIdx.x); }

template <class T>
__global__ void scatter(const T* values, int count, AtomicSum<T>* sums, int bins) {
  for (int i = first_index(); i < count; i += kBlocks * kThreads) sums[i % bins].add(values[i]);
}

template <class T>
__global__ void round_each(const AtomicSum<T>* sums, T* results) {
  results[blockIdx.x] = sums[blockIdx.x].round();
}

template <class T>
__global__ void dot(const T* x, const T* y, int count, AtomicSum<T>* total) {
  __shared__ AtomicSum<T> share;
  if (threadIdx.x == 0) share = {};
  __syncthreads();
  for (int i = first_index(); i < count; i += kBlocks * kThreads) share.add_product(x[i], y[i]);
  __syncthreads();
  if (threadIdx.x == 0) total->merge(share);
}

template <class T>
__global__ void add_doubled(T value, int doublings, AtomicSum<T>* total) {
  __shared__ AtomicSum<T> sum;
  __shared__ AtomicSum<T> copy;
  sum = {};
  sum.add(value);
  for (int i = 0; i < doublings; ++i) sum.merge(copy = sum);
  total->merge(sum);
}

template <class T>
struct Convert {
  __host__ __device__ T operator()(std::int64_t index) const { return static_cast<T>(index); }
};

template <class T>
thrust::device_vector<T> on_device(std::span<const T> values) {
  return {values.data(), values.data() + values.size()};
}

template <class T>
Accumulator read(const thrust::device_vector<AtomicSum<T>>& total) {
  return static_cast<AtomicSum<T>>(total[0]).to_accumulator();
}

}  // namespace

template <class T>
std::vector<T> UserKernels<T>::scatter_add(std::span<const T> values, int bins) {
  const thrust::device_vector<T> copy = on_device(values);
  thrust::device_vector<AtomicSum<T>> sums(bins);
  thrust::device_vector<T> rounded(bins);
  scatter<<<kBlocks, kThreads>>>(copy.data().get(), static_cast<int>(copy.size()), sums.data().get(), bins);
  round_each<<<bins, 1>>>(sums.data().get(), rounded.data().get());
  std::vector<T> results(bins);
  thrust::copy(rounded.begin(), rounded.end(), results.data());
  return results;
}

template <class T>
Accumulator UserKernels<T>::dot_by_blocks(std::span<const T> x, std::span<const T> y) {
  const thrust::device_vector<T> x_copy = on_device(x);
  const thrust::device_vector<T> y_copy = on_device(y);
  thrust::device_vector<AtomicSum<T>> total(1);
  dot<<<kBlocks, kThreads>>>(x_copy.data().get(), y_copy.data().get(), static_cast<int>(x.size()),
                             total.data().get());
  return read(total);
}

template <class T>
Accumulator UserKernels<T>::add_many_times(T value, int doublings, int count) {
  thrust::device_vector<AtomicSum<T>> total(1);
  add_doubled<<<count, 1>>>(value, doublings, total.data().get());
  return read(total);
}

template <class T>
Accumulator UserKernels<T>::thrust_sum_on_device(std::span<const T> values) {
  const thrust::device_vector<T> copy = on_device(values);
  return repro::accumulate(copy.begin(), copy.end());
}

template <class T>
Accumulator UserKernels<T>::thrust_sum_on_host(std::span<const T> values) {
  return repro::accumulate(values.data(), values.data() + values.size());
}

template <class T>
Accumulator UserKernels<T>::thrust_sum_of_indices(std::int64_t count) {
  const auto first =
      thrust::make_transform_iterator(thrust::counting_iterator<std::int64_t>(0), Convert<T>{});
  return repro::accumulate(first, first + count);
}

template struct UserKernels<float>;
template struct UserKernels<double>;

}  // namespace repro::tests
