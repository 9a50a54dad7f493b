// Takes the place of cuda_backend.cpp in a build without CUDA.
#include "src/core/backend.hpp"
#include "src/core/fail.hpp"

namespace repro::core {

std::unique_ptr<Backend> make_cuda_backend(CUstream_st* /*stream*/, const CudaOptions& /*options*/) {
  fail(Status::no_device, "no GPU can be used: this build of repro has no CUDA");
}

}  // namespace repro::core
