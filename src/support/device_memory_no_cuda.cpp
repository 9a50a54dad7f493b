#include "repro/error.hpp"
#include "src/support/device_memory.hpp"

namespace repro::support {
namespace {

[[noreturn]] void refuse() { throw Error(Status::no_device, "this build of repro has no CUDA"); }

}  // namespace

void* allocate_on_gpu(std::size_t /*bytes*/) { refuse(); }
void free_on_gpu(void* /*data*/) {}
void copy_with_gpu(void* /*target*/, const void* /*source*/, std::size_t /*bytes*/) { refuse(); }
void wait_for_gpu() { refuse(); }

}  // namespace repro::support
