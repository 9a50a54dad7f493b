#include "src/core/cuda_backend.hpp"
#include "src/core/weights/call.hpp"

namespace repro::core {

void queue_on_gpu(const PackCall& /*call*/, CudaBackend& /*gpu*/) {
  fail(Status::unsupported, "pack_weights: quantised weights need a CPU context");
}

void queue_on_gpu(const DecodeCall& /*call*/, CudaBackend& /*gpu*/) {
  fail(Status::unsupported, "decode_weights: quantised weights need a CPU context");
}

void queue_on_gpu(const WeightProductCall& /*call*/, CudaBackend& /*gpu*/) {
  fail(Status::unsupported, "gemm: quantised weights need a CPU context");
}

void load_weights(CudaBackend& /*gpu*/) {}

}  // namespace repro::core
