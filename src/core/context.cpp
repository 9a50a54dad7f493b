#include "repro/context.hpp"

#include "src/core/backend.hpp"
#include "src/core/fail.hpp"
#include "src/core/gemm_types.hpp"

namespace repro {

core::Backend& core::Backend::of(const Context& context) {
  if (!context.backend_) fail(Status::invalid_argument, "the context was moved from");
  return *context.backend_;
}

Context Context::cpu(const CpuOptions& options) { return Context(core::make_cpu_backend(options)); }

Context Context::cuda(CUstream_st* stream, const CudaOptions& options) {
  return Context(core::make_cuda_backend(stream, options));
}

Context::Context(std::unique_ptr<core::Backend> backend) : backend_(std::move(backend)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

Arithmetic Context::default_arithmetic(DType input) const {
  return core::default_arithmetic(input, input, core::Backend::of(*this).tensor_core_arithmetic());
}

std::string Context::description() const { return core::Backend::of(*this).description(); }

}  // namespace repro
