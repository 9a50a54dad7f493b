#include "repro/context.hpp"

#include "src/core/backend.hpp"

namespace repro {
namespace {

class DryRun final : public core::Backend {
 public:
  explicit DryRun(const Backend& real) : description_(real.description()) {
    if (real.gpu() != nullptr) gpu_ = *real.gpu();
  }

  [[nodiscard]] std::string description() const override { return description_; }
  [[nodiscard]] const core::Gpu* gpu() const override { return gpu_ ? &*gpu_ : nullptr; }
  [[nodiscard]] bool is_dry_run() const override { return true; }

 private:
  void run_call(core::AnyCall /*call*/, const core::Operands& /*operands*/) override {}

  std::string description_;
  std::optional<core::Gpu> gpu_;
};

}  // namespace

core::Backend& core::Backend::of(const Context& context) {
  if (!context.backend_) fail(Status::invalid_argument, "the context was moved from");
  return *context.backend_;
}

Context Context::cpu(const CpuOptions& options) { return Context(core::make_cpu_backend(options)); }

Context Context::cuda(CUstream_st* stream, const CudaOptions& options) {
  return Context(core::make_cuda_backend(stream, options));
}

Context Context::dry_run() const { return Context(std::make_unique<DryRun>(core::Backend::of(*this))); }

Context::Context(std::unique_ptr<core::Backend> backend) : backend_(std::move(backend)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

std::string Context::description() const { return core::Backend::of(*this).description(); }

}  // namespace repro
