#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <thrust/iterator/counting_iterator.h>

#include <cub/device/device_reduce.cuh>

#include "bench/peers/cub_peer.hpp"

namespace repro::bench {
namespace {

template <class Real>
struct WidenAndAdd {
  __device__ Real operator()(auto left, auto right) const {
    return static_cast<Real>(left) + static_cast<Real>(right);
  }
};

template <class Element, class Real>
struct ProductAt {
  __device__ Real operator()(int i) const { return static_cast<Real>(x[i]) * static_cast<Real>(y[i]); }

  const Element* x;
  const Element* y;
};

template <class Element, class Real>
cudaError_t reduce(const ConstVectorView& view, const void* y, void* out, void* scratch, std::size_t bytes,
                   cudaStream_t stream) {
  const auto* x = static_cast<const Element*>(view.data);
  const auto count = static_cast<int>(view.size);
  auto* sum = static_cast<Real*>(out);
  // CUB loads whole vectors only from a plain pointer.
  if (y == nullptr)
    return cub::DeviceReduce::Reduce(scratch, bytes, x, sum, count, WidenAndAdd<Real>{}, Real{0}, stream);
  return cub::DeviceReduce::TransformReduce(
      scratch, bytes, thrust::counting_iterator(0), sum, count, WidenAndAdd<Real>{},
      ProductAt<Element, Real>{x, static_cast<const Element*>(y)}, Real{0}, stream);
}

}  // namespace

cudaError_t cub_reduce(const ConstVectorView& x, const void* y, void* out, void* scratch,
                       std::size_t scratch_bytes, cudaStream_t stream) {
  const auto typed = x.dtype == DType::f16    ? reduce<__half, float>
                     : x.dtype == DType::bf16 ? reduce<__nv_bfloat16, float>
                     : x.dtype == DType::f32  ? reduce<float, float>
                                              : reduce<double, double>;
  return typed(x, y, out, scratch, scratch_bytes, stream);
}

}  // namespace repro::bench
