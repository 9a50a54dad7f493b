#include "src/core/fail.hpp"
#include "src/core/probe/probe.hpp"

namespace repro::core {

std::vector<Recording> record_tensor_cores(const Context& /*context*/) {
  fail(Status::no_device, "this build of repro has no CUDA");
}

}  // namespace repro::core
